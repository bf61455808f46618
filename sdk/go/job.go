package worker

import (
	"context"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
)

// Job describes the job that a handler or a hook is running for. Its time left is the context's deadline.
type Job struct {
	Method      string
	Attempt     int // from 1
	Name, Tag   string
	Traceparent string
}

// JobFrom returns the job that ctx belongs to, or the zero Job outside one.
func JobFrom(ctx context.Context) Job {
	req, _ := from(ctx)
	if req == nil {
		return Job{}
	}
	return Job{Method: req.Method, Attempt: max(req.Attempt, 1), Name: req.Name, Tag: req.Tag, Traceparent: req.Traceparent}
}

// Progress tells the caller of ctx's job how far it has come; total is 0 if unknown. It is cheap to call often: a
// report within 50 ms of the last is left out, unless done has reached total. Outside a job it does nothing.
func Progress(ctx context.Context, done, total float64, message string) {
	_, to := from(ctx)
	if x, ok := to.(*conn.Incoming); to == nil || ok && (total == 0 || done < total) && x.Throttled(50*time.Millisecond) {
		return
	}
	report := &wproto.Progress{Done: done, Total: total, Message: mend(message)}
	_ = to.Push(wproto.Update{Kind: wproto.ProgressUpdate, Progress: report}) // a job does not fail for the want of it
}
