package spawner

import (
	"context"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// nestedJob is a child, as its parent's scheduler knows it. It is guarded by that scheduler's lock.
type nestedJob struct {
	parent *handle
	stop   context.CancelFunc // ends the context that it lives under
	job    *wproto.Job        // nil until Submit has returned
	ended  bool
}

type nestedKey struct{}

// submitNested runs a request from the job wireID on m.
func (s *scheduler) submitNested(m *member, wireID uint64, req wproto.Request) (*wproto.Job, error) {
	n := &nestedJob{}
	ctx, err := s.conceive(m, wireID, n, &req)
	if err != nil {
		return nil, err
	}
	job, submitErr := s.route(ctx, req)
	s.lock()
	if n.job = job; job != nil {
		s.adopt(n)
	}
	s.unlock()
	if submitErr != nil {
		n.stop()
		return nil, submitErr
	}
	job.OnDone(func() {
		defer n.stop()
		s.lock()
		defer s.unlock()
		s.release(n)
	})
	return job, nil
}

// conceive checks the limits on nesting, and returns the context for the child.
func (s *scheduler) conceive(m *member, wireID uint64, n *nestedJob, req *wproto.Request) (context.Context, *wproto.Error) {
	s.lock()
	defer s.unlock()
	i := m.find(wireID)
	if i < 0 {
		return nil, wire.Errorf(protocol.CodeUnavailable, "meta.parent does not name a running job")
	}
	parent := m.sent[i]
	req.Depth = parent.req.Depth + 1
	privileged := req.Method == wproto.RunCommand || req.OutputFile != ""
	switch {
	case parent.verdict != nil:
		return nil, notStarted(cancelled("job cancelled: its parent is being stopped"))
	case req.Depth > s.cfg.MaxDepth:
		return nil, wire.Errorf(protocol.CodeTooLarge, "jobs are nested deeper than the limit of %d", s.cfg.MaxDepth)
	case m.waiting == 0 && s.waitingWorkers() >= s.cfg.MaxWaiting:
		return nil, wire.Errorf(protocol.CodeQueueFull, "the limit of %d workers that wait for nested jobs is reached", s.cfg.MaxWaiting)
	case privileged && !s.cfg.AllowCommands:
		return nil, wire.Errorf(protocol.CodeUnavailable,
			"this pool does not let workers run commands or name files; --allow-commands or Config.AllowCommands does")
	case privileged && !m.local:
		return nil, wire.Errorf(protocol.CodeUnavailable, "only a worker on its private pipes may run commands or name files")
	}
	deadline := parent.deadline
	if own := parent.since.Add(parent.req.Timeout); parent.req.Timeout > 0 && (deadline.IsZero() || own.Before(deadline)) {
		deadline = own
	}
	n.parent = parent.handle
	ctx := context.WithValue(context.Background(), nestedKey{}, n)
	if deadline.IsZero() {
		ctx, n.stop = context.WithCancel(ctx)
	} else {
		ctx, n.stop = context.WithDeadline(ctx, deadline)
	}
	return ctx, nil
}

// adopt makes n's parent wait. On the parent's own pool, that happens in the event that queues the child, and release in
// the one that ends it, so that the slot passes between the two and no third job slips in.
func (s *scheduler) adopt(n *nestedJob) {
	switch parent := n.parent.task; {
	case n.ended:
	case parent == nil || parent.verdict != nil:
		s.stopNested(n, firmly)
	default:
		if parent.children == nil {
			parent.children = map[*nestedJob]struct{}{}
		}
		parent.children[n] = struct{}{}
		s.reviewWaiting(parent)
	}
}

func (s *scheduler) release(n *nestedJob) {
	n.ended = true
	if parent := n.parent.task; parent != nil {
		delete(parent.children, n)
		s.reviewWaiting(parent)
	}
}

// stopChildren passes a stop on to t's nested jobs, with as much patience as t itself gets.
func (s *scheduler) stopChildren(t *task, how manner) {
	for n := range t.children {
		s.stopNested(n, how)
	}
}

func (s *scheduler) stopNested(n *nestedJob, how manner) {
	stop := n.stop
	if n.job != nil && how == firmly {
		stop = n.job.Cancel
	}
	s.later().calls = append(s.later().calls, stop)
}

// route submits to the pool that the request names.
func (s *scheduler) route(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if req.Pool == "" {
		return s.submit(ctx, req)
	}
	other := s.cfg.Pools[req.Pool]
	if other == nil {
		return nil, wire.Errorf(protocol.CodeUnavailable, "no pool is named %q", req.Pool)
	}
	s.lock()
	refused := s.closing && req.Depth == 0
	s.unlock()
	if refused {
		return nil, closed()
	}
	req.Pool = ""
	return other.Submit(ctx, req)
}
