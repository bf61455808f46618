package wproto

import (
	"syscall"
	"time"
)

// Controller carries a caller's wishes for one job to its [Runner]. Calls can come at any time, also after the job
// has finished.
type Controller interface {
	// Cancel must not wait for the job to stop.
	Cancel()
	// Signal may wait until it knows whether the signal was sent.
	Signal(sig syscall.Signal) error
	// Assist lends the runner the goroutine of a caller that is about to wait. It must return within microseconds.
	Assist()
}

// Driver is a [Runner]'s side of a [Job]. Only those who implement a Runner need it. Its methods do not block, and it
// must not be copied after Init.
type Driver struct {
	job Job
}

// Init makes the job pending. It comes before any other use.
func (d *Driver) Init(id uint64, submitted time.Time, control Controller) {
	j := &d.job
	j.id, j.control = id, control
	j.waiters.Add(1)
	j.status, j.times.Submitted = Pending, submitted
}

// SetID gives the job an id in place of Init's number, before the caller has it.
func (d *Driver) SetID(id string) { d.job.name = id }

// Job returns the caller's side, which is usable after Init.
func (d *Driver) Job() *Job { return &d.job }

// Start marks the job as running in process pid.
func (d *Driver) Start(pid int, at time.Time) { d.move(Running, pid, at) }

// Unstart makes the job pending again, for one that turned out not to have begun.
func (d *Driver) Unstart() { d.move(Pending, 0, time.Time{}) }

func (d *Driver) move(status Status, pid int, started time.Time) {
	j := &d.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.times.Finished.IsZero() {
		if j.status == Paused && status == Running {
			status = Paused
		}
		j.status, j.pid, j.times.Started = status, pid, started
	}
}

// SetPaused marks a running job as paused, or a paused one as running.
func (d *Driver) SetPaused(paused bool) {
	j := &d.job
	j.mu.Lock()
	defer j.mu.Unlock()
	if paused && j.status == Running {
		j.status = Paused
	} else if !paused && j.status == Paused {
		j.status = Running
	}
}

// Linger says, before Finish, that the job may go on running until stopped is closed.
func (d *Driver) Linger(stopped <-chan struct{}) {
	d.job.mu.Lock()
	defer d.job.mu.Unlock()
	d.job.stopped = stopped
}

// Finish gives the job its outcome. Only the first call counts.
func (d *Driver) Finish(outcome Outcome, at time.Time) {
	j := &d.job
	j.mu.Lock()
	if !j.times.Finished.IsZero() {
		j.mu.Unlock()
		return
	}
	if j.feed != nil && j.feed.failure != nil && outcome.Status() != TimedOut {
		outcome = Outcome{Error: j.feed.failure}
	}
	j.status, j.outcome, j.times.Finished = outcome.Status(), outcome, at
	onDone, stopped := j.onDone, j.stopped
	j.onDone = nil
	j.ended.Store(true)
	if j.done != nil {
		close(j.done)
	}
	j.mu.Unlock()
	j.waiters.Done()
	switch {
	case j.file != nil && stopped != nil:
		go func() {
			<-stopped
			j.file.close()
		}()
	case j.file != nil:
		j.file.close()
	}
	if onDone != nil {
		onDone()
	}
}

// OnDone calls f on a goroutine of its own once the job has its outcome. Until then it costs no goroutine.
func (j *Job) OnDone(f func()) { j.whenDone(func() { go f() }) }

// whenDone calls f on whichever goroutine gives the job its outcome, or at once if it has one. f must not block.
func (j *Job) whenDone(f func()) {
	j.mu.Lock()
	finished := !j.times.Finished.IsZero()
	if earlier := j.onDone; earlier != nil {
		j.onDone = func() { earlier(); f() }
	} else if !finished {
		j.onDone = f
	}
	j.mu.Unlock()
	if finished {
		f()
	}
}
