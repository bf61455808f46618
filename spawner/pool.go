// Package spawner runs jobs on a pool of worker processes.
//
//	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "worker.php"}})
//	if err != nil { ... }
//	defer pool.Close()
//	sum, err := wproto.Call[int](ctx, pool, "add", map[string]int{"a": 2, "b": 3})
package spawner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// Pool is a [wproto.Runner] that keeps worker processes running. Its methods are safe for concurrent use.
type Pool struct {
	s *scheduler

	reloading chan struct{} // holds a token during a Reload
	deployed  Config        // as it was given, with its symbolic links
}

// NewPool starts the workers and waits until all are ready. If one cannot start, the error says how it ended and what
// it printed. ctx bounds only this wait. The caller must Close or Shutdown the pool.
func NewPool(ctx context.Context, cfg Config) (*Pool, error) {
	if err := cfg.check(); err != nil {
		return nil, err
	}
	cfg = cfg.withDefaults()
	cfg.Dir, _ = filepath.Abs(cfg.Dir) // a failure leaves it empty, and newProgram reports it
	s := newScheduler(cfg)
	pool := &Pool{s: s, deployed: cfg, reloading: make(chan struct{}, 1)}
	if len(cfg.Command) == 0 {
		s.awake = 0
		return pool, nil
	}
	prog, err := newProgram(cfg)
	if err != nil {
		return nil, err
	}
	if err := s.open(ctx, prog.launcher(s)); err != nil {
		_ = pool.Close()
		return nil, err
	}
	return pool, nil
}

// Submit implements [wproto.Runner]. The error is a [*wproto.Error], or ctx's if that ends before the job is accepted.
func (p *Pool) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	return p.s.route(ctx, req)
}

// Methods returns what the workers listed in their handshake. Plain workers list nothing. The caller must not change it.
func (p *Pool) Methods() []protocol.Method { return p.s.traits.Load().methods }

// Slots returns how many jobs the workers can run at once, or 0 and the reason why jobs are rejected now.
func (p *Pool) Slots() (int, error) {
	s := p.s
	s.lock()
	defer s.unlock()
	if err := s.refusal(); err != nil {
		return 0, err
	}
	return s.size * s.traits.Load().slots, nil
}

// Resize changes how many workers run jobs at once. It does not wait: workers start, or finish their jobs and stop, in
// the background.
func (p *Pool) Resize(workers int) error {
	if workers < 1 {
		return fmt.Errorf("a pool needs at least 1 worker, not %d", workers)
	}
	s := p.s
	s.lock()
	defer s.unlock()
	if s.closing {
		return closed()
	}
	if s.awake >= s.size && s.gen.launch != nil || s.awake > workers {
		s.awake = workers
	}
	s.size, s.changed, s.full = workers, true, false
	return nil
}

// Reload replaces every worker, a few at a time, and loses no job. The new ones use change's Command, Dir, Env and
// Args, or the present value of any that is not set, and symbolic links in the paths are followed afresh. Jobs that are
// submitted after it returns run on the new workers. Any other field of change must be unset, or as the pool has it.
//
// If a new worker does not start, or ctx ends, Reload returns why, and the pool keeps to the program that it had.
func (p *Pool) Reload(ctx context.Context, change Config) error {
	select {
	case p.reloading <- struct{}{}:
		defer func() { <-p.reloading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	cfg := p.deployed
	if len(cfg.Command) == 0 {
		return errors.New("the pool has no workers to reload")
	}
	if err := change.check(); err != nil {
		return err
	}
	if name := changedSetting(cfg, change); name != "" {
		return fmt.Errorf("a reload cannot change Config.%s, but only Command, Dir, Env and Args", name)
	}
	if change.Command != nil {
		cfg.Command = change.Command
	}
	if change.Dir != "" {
		cfg.Dir, _ = filepath.Abs(change.Dir)
	}
	if change.Env != nil {
		cfg.Env = change.Env
	}
	if change.Args != nil {
		cfg.Args = change.Args
	}
	prog, err := newProgram(cfg)
	if err == nil {
		err = p.s.reload(ctx, prog.launcher(p.s))
	}
	if err == nil {
		p.deployed = cfg
	}
	return err
}

// Drain refuses new jobs, rejects those that have not started with [wproto.ErrClosed], and returns at once. Running jobs
// go on, and can still start nested ones. Pools in Config.Pools keep the jobs that they have.
// The caller must still Close or Shutdown the pool.
func (p *Pool) Drain() { p.s.drain() }

// Shutdown refuses new jobs, lets every accepted job finish, and stops the workers. If ctx ends first, it goes on as
// Close does and returns ctx's error.
func (p *Pool) Shutdown(ctx context.Context) error {
	p.s.shutdown()
	select {
	case <-p.s.stopped:
		return p.Close()
	case <-ctx.Done():
		_ = p.Close()
		return ctx.Err()
	}
}

// Closed returns a channel that is closed once Close or Shutdown has stopped every worker.
func (p *Pool) Closed() <-chan struct{} { return p.s.stopped }

// Close rejects the jobs that have not started, cancels those that have, and returns once every worker has exited,
// which takes at most three times Config.Grace. It can be called more than once, and always returns nil.
func (p *Pool) Close() error {
	p.s.abort()
	<-p.s.stopped
	p.s.notes.flush(p.s.cfg.Grace)
	return nil
}
