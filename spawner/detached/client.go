package detached

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"syscall"
	"time"

	"github.com/wproto/wproto"
)

// recheck is how often Wait reads the record of a job that runs on another machine.
const recheck = 100 * time.Millisecond

// converse runs talk on a connection to the job's supervisor, which the end of ctx breaks.
func (s *Store) converse(ctx context.Context, id string, talk func(net.Conn)) error {
	dir, err := s.find(id)
	if err != nil {
		return err
	}
	conn, err := dir.dial(controlSocket)
	if err != nil {
		return err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	talk(conn)
	_ = conn.Close()
	return nil
}

// Wait returns a job once it has its outcome and has stopped. If ctx ends first, Wait returns the job as it stands with
// ctx's error; that does not stop the job.
func (s *Store) Wait(ctx context.Context, id string) (Job, error) {
	for {
		job, err := s.Get(id)
		if err != nil || job.Done() {
			return job, err
		}
		if ctx.Err() != nil {
			return job, ctx.Err()
		}
		err = s.converse(ctx, id, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) })
		if errors.Is(err, errUnreachable) {
			select {
			case <-time.After(recheck):
			case <-ctx.Done():
			}
		} else if err != nil {
			return job, err
		}
	}
}

// Cancel begins to stop a job, as [wproto.Job.Cancel] does. It fails with [wproto.ErrNotRunning] if the job has ended.
func (s *Store) Cancel(ctx context.Context, id string) error {
	return s.ask(ctx, id, wish{Cancel: true})
}

// Signal has the supervisor send sig to the job's process group, as [wproto.Job.Signal] does. It fails with
// [wproto.ErrNotRunning] if the job has ended, and so never reaches a process that has taken over its pid.
func (s *Store) Signal(ctx context.Context, id string, sig syscall.Signal) error {
	return s.ask(ctx, id, wish{Signal: sig})
}

func (s *Store) ask(ctx context.Context, id string, w wish) error {
	job, err := s.get(id, noResult)
	if err != nil {
		return err
	} else if job.Done() {
		return wproto.ErrNotRunning
	}
	var v verdict
	answered := false
	err = s.converse(ctx, id, func(conn net.Conn) {
		answered = json.NewEncoder(conn).Encode(w) == nil && json.NewDecoder(conn).Decode(&v) == nil
	})
	if errors.Is(err, errUnreachable) {
		job, _ = s.get(id, noResult) // it may have just ended
	}
	switch {
	case job.Done():
		return wproto.ErrNotRunning
	case err != nil:
		return err
	case !answered && ctx.Err() != nil:
		return ctx.Err()
	case !answered || v.NotRunning:
		return wproto.ErrNotRunning
	case v.Error != "":
		return errors.New(v.Error)
	}
	return nil
}
