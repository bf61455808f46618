package spawner

import (
	"maps"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/sched"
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
		h.Count += n
		if i < len(bounds) {
			h.Buckets[bounds[i]] = h.Count
		}
	}
	return h
}

// counters are guarded by the pool's lock.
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
	stats, processes := p.snapshot()
	for i, process := range processes {
		stats.Workers[i].Memory = process.memory()
	}
	return stats
}

func (p *Pool) snapshot() (stats Stats, processes []process) {
	p.lock()
	defer p.unlock()
	s, c := p.sched, &p.counters
	stats = Stats{
		Size: s.Size(), Queued: s.Queued(), Outcomes: maps.Clone(c.errors), Wait: c.wait.histogram(), Run: c.run.histogram(),
		Started: c.started, Crashed: c.crashed, StartFailures: c.startFailures, Generation: numberOf(s.Generation()),
		Err: wproto.Outcome{Error: s.Refusal()}.Err(),
	}
	stats.Outcomes[wproto.Completed] = c.completed
	for _, w := range s.Workers() {
		running, ahead := w.Jobs()
		stats.Running += len(running)
		stats.Queued += ahead
		if w.State() == sched.Starting {
			continue
		}
		about := WorkerStats{
			PID: w.PID, Age: s.Now() - w.Born(), Served: w.Served(), Generation: numberOf(w.Generation()),
			Retiring: w.State() > sched.Serving && !w.IsCommand,
		}
		for _, j := range running {
			t := taskOf(j)
			_, started := j.Times()
			about.Jobs = append(about.Jobs, JobStats{t.ID(), t.req.Method, t.req.Name, t.req.Tag, s.Now() - started})
		}
		stats.Workers, processes = append(stats.Workers, about), append(processes, workerOf(w).process)
	}
	return stats, processes
}

// numberOf counts a pool that runs only commands as being in its first generation.
func numberOf(gen *sched.Generation) int {
	if gen == nil {
		return 1
	}
	return gen.Number
}
