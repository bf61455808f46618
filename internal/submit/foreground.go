package submit

import (
	"context"
	"io"

	"github.com/wproto/wproto"
)

// foreground is the Runner for the attempts of a command that stands in this process's place.
type foreground struct {
	pool        wproto.Runner
	stdin       io.Seeker
	offset      int64 // where stdin stood at first, or -1 if it cannot go back there
	interrupted func(*wproto.Job) bool
	skipBackoff func()
	last        *wproto.Job // the attempt before
}

// Foreground returns a Runner for one command's attempts, one at a time. Each reads stdin from where it stands now, if
// it can go back. After an attempt that was interrupted it refuses the next, and calls skipBackoff to end the wait for that.
func Foreground(pool wproto.Runner, stdin io.Seeker, interrupted func(*wproto.Job) bool, skipBackoff func()) wproto.Runner {
	offset, err := stdin.Seek(0, io.SeekCurrent)
	if err != nil {
		offset = -1
	}
	return &foreground{pool: pool, stdin: stdin, offset: offset, interrupted: interrupted, skipBackoff: skipBackoff}
}

// Submit implements wproto.Runner.
func (f *foreground) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	if f.last != nil && f.interrupted(f.last) {
		return nil, errStopping
	}
	if f.last != nil && f.offset >= 0 {
		_, _ = f.stdin.Seek(f.offset, io.SeekStart) // it has stood there
	}
	job, err := f.pool.Submit(ctx, req)
	if err != nil {
		return nil, err
	}
	f.last = job
	job.OnDone(func() {
		if f.interrupted(job) {
			f.skipBackoff()
		}
	})
	return job, nil
}
