package peer

import (
	"context"
	"errors"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// ErrUnwanted is Push's error for an update that the host has no capability for.
var ErrUnwanted = errors.New("the host does not take these updates")

// Limits returns the host's limits.
func (x *Exchange) Limits() protocol.Limits { return x.server.limits }

// Limits returns the host's limits, which are known by the time Start is called.
func (s *Server) Limits() protocol.Limits { return s.limits }

// LogLevel returns the lowest level that the host wants.
func (x *Exchange) LogLevel() string { return x.server.logLevel }

// Push sends an update. On a Blocking server, it returns once that is written. An item or output first waits for credit.
// The error is a [*wproto.Error] for an item over a limit, context.Canceled if the job has ended, or [ErrUnwanted].
func (x *Exchange) Push(u wproto.Update) error {
	s := x.server
	var m protocol.Message
	capability, metered := protocol.CapItems, true
	switch u.Kind {
	case wproto.ItemUpdate:
		m = protocol.NewItem(x.id, u.Item)
	case wproto.ProgressUpdate:
		m = *notification(protocol.MethodProgress, protocol.ProgressParams{ID: x.id, Progress: *u.Progress})
		capability, metered = protocol.CapProgress, false
	case wproto.LogUpdate:
		m = *notification(protocol.MethodLog, protocol.LogParams{ID: x.id, Record: *u.Record})
		capability, metered = protocol.CapLog, false
	case wproto.StartUpdate:
		m = *notification(protocol.MethodStarted, protocol.Control{ID: x.id, PID: u.PID})
		capability, metered = protocol.CapPool, false
	default:
		stream := map[wproto.UpdateKind]string{wproto.StdoutUpdate: "stdout", wproto.StderrUpdate: "stderr"}[u.Kind]
		m = *notification(protocol.MethodOutput, protocol.OutputParams{ID: x.id, Stream: stream, Data: u.Data})
		capability = protocol.CapPool
	}
	if !s.has(capability) || x.id.IsZero() || m.Payload.Size() == 0 {
		return ErrUnwanted
	}
	if !s.has(protocol.CapBlobs) {
		m.Payload = m.Payload.Inline()
	}
	if over := s.limits.Check(&m); over != nil {
		return Errorf(over.Code, "%s", over.Message)
	}

	x.mu.Lock()
	for metered && x.credit <= 0 && !x.ended && !s.unmetered.Load() {
		x.mu.Unlock()
		s.attend()
		<-x.granted
		x.mu.Lock()
	}
	if x.answered || metered && x.ended {
		x.mu.Unlock()
		x.grant(0) // passes the wake-up on to any other sender
		return context.Canceled
	}
	if size := s.out.put(&m); metered {
		x.credit -= size
	}
	x.mu.Unlock()
	write := s.out.keepUp
	if s.Blocking { // the handler may crash next
		write = s.out.sync
	}
	if !write() && u.Kind == wproto.ItemUpdate {
		return context.Canceled // no one is left to read the rest
	}
	return nil
}

// Stored tells a client that listed the capability that the job no longer depends on this process. It comes before Reply.
func (x *Exchange) Stored() {
	s := x.server
	if s.has(protocol.CapStored) && !x.id.IsZero() {
		s.out.put(notification(protocol.MethodStored, protocol.Control{ID: x.id}))
		s.out.Flush()
	}
}

// grant adds credit, and wakes a Push that waits.
func (x *Exchange) grant(bytes int) {
	const plenty = 1 << 40
	x.mu.Lock()
	x.credit = min(x.credit+min(max(bytes, 0), plenty), plenty)
	x.mu.Unlock()
	select {
	case x.granted <- struct{}{}:
	default:
	}
}

// Relay returns a handler that passes each job to r, whose Submit must not block.
func Relay(r wproto.Runner) func(*Exchange) {
	return func(x *Exchange) {
		x.Request.Logs = x.server.has(protocol.CapLog)
		job, err := r.Submit(context.Background(), x.Request)
		if err != nil {
			x.Reply(wproto.Outcome{Error: AsError(err, protocol.CodeUnavailable)})
			return
		}
		x.Stored()
		x.job.Store(job)
		x.OnCancel(job.Cancel)
		var lost *wproto.Error // why the items stopped short
		job.Subscribe(func(u wproto.Update) {
			if u.Kind != wproto.ItemUpdate {
				_ = x.Push(u) // the job goes on without it
			} else if lost == nil {
				if err := x.Push(u); err != nil {
					lost = AsError(err, protocol.CodeCancelled)
					job.Cancel()
				}
			}
		}, func() {
			outcome, _ := job.Outcome()
			if lost != nil {
				outcome = wproto.Outcome{Error: lost}
			}
			x.Reply(outcome)
		})
		if x.alone {
			_, _ = job.Wait(expired)
		}
	}
}

// expired makes a Wait do no more than poll for a quick job's reply, as a lone caller does.
var expired = func() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}()
