package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/submit"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/spawner"
)

// enqueue stores a job, prints its id and leaves it.
func (q *queueFlags) enqueue(cfg spawner.Config, req wproto.Request) error {
	sig := watchSignals()
	queue, err := q.open(sig.first, cfg.Logger)
	if err != nil {
		return startFailure(err, sig)
	}
	defer queue.close()
	// A signal gives up a job that is not stored yet, and leaves alone one that is.
	storing, giveUp := context.WithCancel(context.Background())
	unlink := context.AfterFunc(sig.first, giveUp)
	job, err := queue.Submit(storing, submit.WithLimits(req, cfg))
	spared := unlink()
	if err != nil || !spared {
		giveUp()
		return startFailure(err, sig)
	}
	_, err = os.Stdout.WriteString(job.ID() + "\n")
	if err != nil {
		return failure(fmt.Errorf("job %s is stored, but its id cannot be written: %w", job.ID(), err))
	}
	return nil
}

// follow calls use with a job that was submitted earlier. The job goes on whatever becomes of this process.
func (q *queueFlags) follow(con *console, id string, use func(*wproto.Job) error) error {
	queue, err := q.open(context.Background(), hclog.New(&hclog.LoggerOptions{Output: con}))
	if err != nil {
		return failure(err)
	}
	defer queue.close()
	job, err := queue.Attach(context.Background(), id)
	if err != nil {
		return failure(err)
	}
	return use(job)
}

// wait prints a job's outcome, unless ctx ends first.
func (q *queueFlags) wait(ctx context.Context, con *console, id string, asJSON bool) error {
	return q.follow(con, id, func(job *wproto.Job) error {
		select {
		case <-job.Done():
		case <-ctx.Done():
		}
		outcome, done := job.Outcome()
		return waited{
			done: done, outcome: outcome,
			pending: fmt.Sprintf("job %s has no outcome yet", job.ID()), json: func() string { return outcomeJSON(job, outcome, done) },
		}.end(con, asJSON)
	})
}

func outcomeJSON(job *wproto.Job, outcome wproto.Outcome, done bool) string {
	line := struct {
		ID     string          `json:"id"`
		Status wproto.Status   `json:"status"`
		Result json.RawMessage `json:"result,omitempty"`
		Error  *wire.Error     `json:"error,omitempty"`
	}{ID: job.ID(), Status: wproto.Pending, Error: wire.EncodeError(outcome.Error)}
	if done {
		line.Status = outcome.Status()
		if outcome.Error == nil {
			line.Result = outcome.Result.JSON()
		}
	}
	data, _ := json.Marshal(line) // all of it was read from JSON
	return string(data) + "\n"
}

// kill cancels a job and waits for its outcome, which shows that the request has arrived.
func (q *queueFlags) kill(con *console, id string) error {
	return q.follow(con, id, func(job *wproto.Job) error {
		job.Cancel()
		<-job.Done()
		outcome, _ := job.Outcome()
		if outcome.Status() == wproto.Cancelled && outcome.Error.Permanent { // only the wait for it has ended
			return failure(outcome.Error)
		}
		return nil
	})
}
