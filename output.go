package wproto

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/wproto/wproto/protocol"
)

// OutputMode says what becomes of what a job prints. With any but OutputLogged the job runs alone on its worker.
type OutputMode uint8

// The output modes.
const (
	OutputLogged   OutputMode = iota // it is the worker's, and goes to the pool's logger
	OutputLive                       // it comes as updates
	OutputCaptured                   // it is kept for [Job.Output]
)

// WantsOutput reports whether the job's output is its own.
func (r *Request) WantsOutput() bool { return r.Output != OutputLogged || r.OutputFile != "" }

// Output returns what a job with [OutputCaptured] has printed so far, and nothing for any other job. It does not wait.
// After a timeout it can grow until [Job.Stopped]. The caller must not change the bytes.
func (j *Job) Output() (stdout, stderr []byte) {
	if try := j.follows.Load(); try != nil {
		return try.Output()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.openFeed()
	return f.captured[0], f.captured[1]
}

// RouteOutput has the output that is pushed go where req wants it. It comes before the first Push, and fails if req's
// file cannot be opened. The file is closed once the job has stopped.
func (d *Driver) RouteOutput(req *Request) *Error {
	j := &d.job
	if req.OutputFile != "" {
		j.file = &outputFile{path: req.OutputFile}
		if err := j.file.check(); err != nil {
			return &Error{Code: protocol.CodeUnavailable, Message: err.Error()}
		}
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.openFeed()
	f.routed, f.output, f.limit = true, req.Output, cmp.Or(max(req.OutputLimit, 0), 16<<20)
	return nil
}

// StopWritingAt bounds how long a job that is being stopped can wait for the reader of its output file.
func (d *Driver) StopWritingAt(deadline time.Time) {
	if d.job.file != nil {
		d.job.file.setDeadline(deadline)
	}
}

// spoil has the job stopped, and end with err whatever its own outcome. It is called with mu held.
func (j *Job) spoil(err *Error) {
	if j.feed.failure == nil {
		j.feed.failure = err
		go j.Cancel()
	}
}

// appendOutput writes to the job's file. No lock that a runner may want is held meanwhile.
func (j *Job) appendOutput(data []byte) {
	err := j.file.append(data)
	if err == nil {
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if errors.Is(err, os.ErrDeadlineExceeded) {
		j.spoil(&Error{Code: protocol.CodeCancelled, Message: "job cancelled while its output file was not being read"})
	} else {
		j.spoil(&Error{Code: protocol.CodeInternal, Message: err.Error()})
	}
}

// keepOutput stores u, and reports whether it also goes to the reader. It is called with mu held.
func (j *Job) keepOutput(u *Update) bool {
	f := j.feed
	if stream := &f.captured[u.Kind-StdoutUpdate]; f.output == OutputCaptured {
		room := f.limit - len(*stream)
		if *stream = append(*stream, u.Data[:min(len(u.Data), room)]...); len(u.Data) > room {
			message := fmt.Sprintf("the job's output is over the capture limit of %d bytes", f.limit)
			j.spoil(&Error{Code: protocol.CodeResultTooLarge, Message: message})
		}
	}
	return f.output == OutputLive || !f.routed // a job that stands for another gets only what is live
}
