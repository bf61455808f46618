package spawner

import (
	"context"

	"github.com/hashicorp/go-hclog"
)

// generation is one version of the workers' program.
type generation struct {
	number    int
	launch    launcher
	abandoned bool // its reload failed
}

// reload replaces the workers: first one, to prove the new program, and then a quarter at a time. Each old worker
// retires when a new one is ready. After a failure the pool returns to the generation that it had.
func (s *scheduler) reload(ctx context.Context, launch launcher) error {
	s.lock()
	previous := s.gen
	s.generations++
	next := &generation{number: s.generations, launch: launch}
	s.unlock()

	for batch := 1; batch > 0; {
		if err := s.startAll(ctx, next, batch); err != nil {
			s.lock()
			next.abandoned, s.gen, s.changed = true, previous, true
			s.unlock()
			return err
		}
		s.lock()
		batch = 0
		for _, m := range s.members {
			if m.state == serving && m.gen != next && batch < max(s.size/4, 1) {
				batch++
			}
		}
		s.unlock()
	}
	s.notes.log(hclog.Info, "workers reloaded", "generation", next.number)
	return nil
}

// startAll starts n workers, and waits for all of them or the first failure.
func (s *scheduler) startAll(ctx context.Context, gen *generation, n int) error {
	results := make(chan error, n)
	s.lock()
	closing := s.closing
	for i := 0; i < n && !closing; i++ {
		s.start(gen, results)
	}
	s.unlock()
	if closing {
		return closed()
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
