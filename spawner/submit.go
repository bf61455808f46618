package spawner

import (
	"cmp"
	"context"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

func (s *scheduler) submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	now := time.Now()
	t := spareTasks.Get().(*task)
	h := &handle{s: s, task: t}
	h.Init(s.lastID.Add(1), now, h)
	t.handle, t.req, t.arrival = h, req, now.Sub(s.epoch)
	t.deadline, _ = ctx.Deadline()
	if t.req.Depth = min(max(req.Depth, 0), s.cfg.MaxDepth); req.Depth > 0 {
		if n, _ := ctx.Value(nestedKey{}).(*nestedJob); n != nil && n.parent.s == s {
			t.nested = n
		}
	}
	if err := s.prepare(t); err != nil {
		s.lock()
		defer s.unlock()
		s.counters.count(err)
		return nil, err
	}
	if ctx.Done() != nil {
		t.unwatch = context.AfterFunc(ctx, func() { s.abandon(ctx, h) })
	}

	s.lockAt(now)
	if t.req.QueueTimeout > 0 {
		t.queueTimer = time.AfterFunc(t.req.QueueTimeout, func() { s.expire(h) })
	}
	admitted, refusal := s.enter(t)
	var err error
	switch {
	case refusal != nil:
		err = refusal
		s.counters.count(refusal)
		s.spend(t)
	case t.nested != nil:
		s.adopt(t.nested)
	case s.active == 1:
		if s.dispatch(); t.member != nil && t.member.served > 0 && t.member.pace < quick {
			h.lone = t.member.exec
		}
	}
	s.unlock()
	if admitted != nil {
		err = <-admitted
	}
	if err != nil {
		h.Finish(wproto.Outcome{}, now) // closes its output file
		return nil, cmp.Or(ctx.Err(), err)
	}
	return h.Job(), nil
}

// prepare fits a request to the pool and its workers, or returns why it cannot be sent.
func (s *scheduler) prepare(t *task) *wproto.Error {
	req, workers := &t.req, s.traits.Load()
	req.Timeout, req.QueueTimeout = limit(req.Timeout, s.cfg.Timeout), limit(req.QueueTimeout, s.cfg.QueueTimeout)
	t.output = wire.WantsOutput(req)
	if req.Method == wproto.RunCommand {
		var err *wproto.Error
		t.command, err = parseCommand(req)
		if err != nil || !t.output {
			return err
		}
		return t.RouteOutput(req)
	}
	if workers.slots == 0 {
		return wire.Errorf(protocol.CodeUnavailable, "the pool has no worker command, so it runs only commands, and not %q", req.Method)
	}
	if !workers.blobs {
		req.Params = wire.Inline(req.Params)
	}
	sent := *t.outgoing(t.submitted())
	sent.Watch = sent.Watch || workers.announces && !workers.relays // as its link will send it
	if err := wire.CheckRequest(&sent, workers.limits); err != nil {
		return err
	}
	t.size = wire.Size(&sent)
	if !t.output {
		return nil
	}
	if !workers.output {
		return wire.Errorf(protocol.CodeUnavailable, "the job asks for its output, which these workers cannot give: "+
			"that takes an SDK worker whose private pipes, stdout and stderr lead straight to the host")
	}
	return t.RouteOutput(req)
}

// enter accepts t, refuses it, or returns a channel that tells which it has done.
func (s *scheduler) enter(t *task) (<-chan error, *wproto.Error) {
	nested, full := t.req.Depth > 0, s.queueFull()
	if nested {
		full = s.queue.nested >= s.cfg.Queue
	}
	switch {
	case t.verdict != nil:
		return nil, t.verdict
	case s.closing && (!nested || s.aborted || s.ending && s.active == 0): // an accepted job may need its children to finish
		return nil, closed()
	case s.broken != nil && t.command == nil:
		return nil, s.broken
	case full && (nested || t.req.NoWait):
		return nil, wire.Errorf(protocol.CodeQueueFull, "the queue is full, at its limit of %d jobs", s.cfg.Queue)
	case full:
		t.admitted = make(chan error, 1)
		s.blocked.pushBack(t)
		return t.admitted, nil
	}
	s.accept(t)
	return nil, nil
}

func (s *scheduler) queueFull() bool { return s.queue.len-s.queue.nested >= s.cfg.Queue }

func (s *scheduler) accept(t *task) {
	s.full = s.full && t.req.Depth == 0 // it may become the head, and need less than the last one
	s.queue.pushBack(t)
	s.active++
}

// admitBlocked moves callers into the queue as far as there is room, and reports whether any moved.
func (s *scheduler) admitBlocked() (moved bool) {
	for s.blocked.len > 0 && !s.queueFull() {
		t := s.blocked.remove(s.blocked.head)
		s.accept(t)
		close(t.admitted)
		moved = true
	}
	return moved
}

// drop ends a task that waits in either line.
func (s *scheduler) drop(t *task, why *wproto.Error) {
	line := t.line
	s.full = false // it may have been waiting for a worker to itself
	if line.remove(t); line == &s.blocked {
		t.admitted <- why
		s.counters.count(why)
		s.spend(t)
	} else {
		s.finish(t, wproto.Outcome{Error: why})
	}
}

func (s *scheduler) dropAll(line *queue, why *wproto.Error) {
	for line.len > 0 {
		s.drop(line.head, why)
	}
}

// limit returns a job's own limit, or else the pool's.
func limit(own, pools time.Duration) time.Duration { return cmp.Or(max(own, 0), max(pools, 0)) }
