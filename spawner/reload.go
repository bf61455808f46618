package spawner

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto/internal/sched"
)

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
		err = p.replaceAll(ctx, prog.launch)
	}
	if err == nil {
		p.deployed = cfg
	}
	return err
}

// replaceAll starts a new generation: first one worker, to prove it, and then a quarter at a time. Each old worker retires
// when a new one is ready. After a failure the pool returns to the generation that it had.
func (p *Pool) replaceAll(ctx context.Context, launch launcher) error {
	p.lock()
	previous := p.sched.Generation()
	p.unlock()
	next := p.newGeneration(launch)
	for batch := 1; batch > 0; batch = p.nextBatch(next) {
		if err := p.startAll(ctx, next, batch); err != nil {
			p.lock()
			p.sched.Abandon(next, previous)
			p.unlock()
			return err
		}
	}
	p.notes.log(hclog.Info, "workers reloaded", "generation", next.Number)
	return nil
}

func (p *Pool) newGeneration(launch launcher) *sched.Generation {
	p.generations++
	return &sched.Generation{Owner: launch, Number: p.generations}
}

// nextBatch returns how many workers are to be replaced next.
func (p *Pool) nextBatch(gen *sched.Generation) int {
	p.lock()
	defer p.unlock()
	old := 0
	for _, w := range p.sched.Workers() {
		if w.State() == sched.Serving && w.Generation() != gen {
			old++
		}
	}
	return min(old, max(p.sched.Size()/4, 1))
}

// startAll starts n workers, and waits for all of them or the first failure.
func (p *Pool) startAll(ctx context.Context, gen *sched.Generation, n int) error {
	results := make(chan error, n)
	p.lock()
	closing := p.sched.IsClosing()
	for i := 0; i < n && !closing; i++ {
		workerOf(p.sched.Start(gen)).started = results
	}
	p.unlock()
	if closing {
		return sched.ClosedError()
	}
	for range n {
		select {
		case err := <-results:
			if err != nil {
				return err
			}
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}
