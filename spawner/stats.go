package spawner

import (
	"maps"
	"time"

	"github.com/wproto/wproto"
)

// Stats is a snapshot of a pool. Counts run from the pool's start.
type Stats struct {
	Size    int // how many workers may run jobs at once
	Queued  int // jobs that wait, in the queue or sent ahead to a worker
	Running int // jobs that have started, whether or not they hold a slot

	Outcomes  map[wproto.Status]uint64 // with the jobs that Submit refused as Rejected
	Wait, Run Histogram                // of the jobs that started: from submission to start, and from there to outcome

	Started, Crashed, StartFailures uint64 // workers; Crashed counts deaths that the pool did not ask for

	Generation int   // 1, and one more for each Reload that was tried
	Err        error // why jobs are rejected now: the pool is closed, or no worker can start
	Workers    []WorkerStats
}

// WorkerStats is one live worker or command.
type WorkerStats struct {
	PID        int
	Memory     int64 // resident bytes of its largest process; 0 where that cannot be read
	Age        time.Duration
	Served     int        // jobs that it has answered
	Generation int        // that it was started from
	Retiring   bool       // it gets no more jobs
	Jobs       []JobStats // that it is running
}

// JobStats is one running job.
type JobStats struct {
	ID, Method, Name, Tag string
	Elapsed               time.Duration
}

// Histogram summarises durations.
type Histogram struct {
	Count   uint64
	Sum     time.Duration
	Buckets map[time.Duration]uint64 // for each upper bound, how many were no longer
}

var bounds = [...]time.Duration{
	100 * time.Microsecond, time.Millisecond, 5 * time.Millisecond, 25 * time.Millisecond, 100 * time.Millisecond,
	500 * time.Millisecond, 2 * time.Second, 10 * time.Second, time.Minute, 10 * time.Minute,
}

type tally struct {
	counts [len(bounds) + 1]uint64
	sum    time.Duration
}

func (t *tally) add(d time.Duration) {
	i := 0
	for i < len(bounds) && d > bounds[i] {
		i++
	}
	t.counts[i]++
	t.sum += d
}

func (t *tally) histogram() Histogram {
	h := Histogram{Sum: t.sum, Buckets: map[time.Duration]uint64{}}
	for i, n := range t.counts {
		if h.Count += n; i < len(bounds) {
			h.Buckets[bounds[i]] = h.Count
		}
	}
	return h
}

// counters are guarded by the scheduler's lock.
type counters struct {
	completed                       uint64
	errors                          map[wproto.Status]uint64
	wait, run                       tally
	started, crashed, startFailures uint64
}

func (c *counters) count(err *wproto.Error) {
	if err == nil {
		c.completed++
	} else {
		c.errors[err.Status()]++
	}
}

// Stats returns a snapshot. It reads each worker's memory from the system.
func (p *Pool) Stats() Stats {
	stats, execs := p.s.snapshot()
	for i, exec := range execs {
		stats.Workers[i].Memory = exec.memory()
	}
	return stats
}

func (s *scheduler) snapshot() (stats Stats, execs []process) {
	s.lock()
	defer s.unlock()
	c := &s.counters
	stats = Stats{
		Size: s.size, Queued: s.queue.len, Outcomes: maps.Clone(c.errors), Wait: c.wait.histogram(), Run: c.run.histogram(),
		Started: c.started, Crashed: c.crashed, StartFailures: c.startFailures, Generation: s.gen.number,
	}
	stats.Outcomes[wproto.Completed] = c.completed
	stats.Err = s.refusal()
	for _, m := range s.members {
		if m.state == starting {
			continue
		}
		w := WorkerStats{PID: m.pid, Age: s.now.Sub(m.born), Served: m.served, Generation: m.gen.number, Retiring: m.state > serving && !m.command}
		for _, t := range m.running() {
			w.Jobs = append(w.Jobs, JobStats{t.Job().ID(), t.req.Method, t.req.Name, t.req.Tag, s.now.Sub(t.since)})
		}
		stats.Running += len(w.Jobs)
		stats.Queued += len(m.sent) - len(w.Jobs)
		stats.Workers, execs = append(stats.Workers, w), append(execs, m.exec)
	}
	return stats, execs
}

// refusal returns why jobs are rejected now, if they are.
func (s *scheduler) refusal() error {
	if s.closing {
		return closed()
	}
	if s.broken != nil {
		return s.broken
	}
	return nil
}
