package chaos

import (
	"context"
	"fmt"
	"syscall"
	"time"

	"github.com/wproto/wproto/spawner"
)

func (r *round) disturb(c *card) {
	var err error
	switch c.kind {
	case resize:
		err = r.pool.Resize(2 + c.pick%4)
	case reload:
		r.reloading.Lock()
		defer r.reloading.Unlock()
		err = r.pool.Reload(context.Background(), spawner.Config{Env: []string{fmt.Sprint("CHAOS=", c.pick)}})
	case shutDown:
		time.Sleep(c.delay)
		err = r.pool.Shutdown(context.Background())
	case drain:
		time.Sleep(c.delay)
		r.pool.Drain()
		err = r.pool.Shutdown(context.Background())
	case closePool:
		time.Sleep(c.delay)
		err = r.pool.Close()
	default:
		for !r.hitWorker(c) {
			time.Sleep(time.Millisecond)
		}
	}
	if err != nil {
		r.fault(c, "failed: %v", err)
	}
	c.effect = "done"
}

// hitWorker kills a worker, or stops it for a while. It reports false if the one that it chose has gone already.
func (r *round) hitWorker(c *card) bool {
	pool := r.pool
	if c.pick%11 == 0 {
		pool = r.other
	}
	workers := pool.Stats().Workers
	if len(workers) == 0 {
		return false
	}
	pid := workers[c.pick%len(workers)].PID
	process, ok := openDescendant(pid)
	if !ok {
		return false
	}
	defer process.close()
	if c.kind == killWorker {
		r.killed.Store(pid, true)
		return process.signal(syscall.SIGKILL)
	}
	stopped := process.signal(syscall.SIGSTOP)
	time.Sleep(10 * c.delay)
	process.signal(syscall.SIGCONT)
	return stopped
}
