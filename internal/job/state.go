// Package job holds the state of one job, which its runner changes and its caller reads. Package wproto shows the
// caller's side as Job, and package runner the other side as Driver.
package job

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

// Controller carries a caller's requests about one job to its runner. Calls can come at any time, also after the job
// has finished.
type Controller interface {
	// Cancel must not wait for the job to stop.
	Cancel()
	// Signal may wait until it knows whether the signal was sent.
	Signal(sig syscall.Signal) error
	// Assist lends the runner the goroutine of a caller that is about to wait. It must return within microseconds.
	Assist()
}

// State is one job. O is the type of its outcome, which this package cannot name. Only Wait and Updates block, and a
// State must not be copied after Init.
type State[O any] struct {
	number   uint64
	name     string // in place of number
	control  Controller
	finished atomic.Bool              // set after outcome
	waiters  sync.WaitGroup           // for those who can do without a channel
	file     *outputFile              // set before the first Push
	follows  atomic.Pointer[State[O]] // the job that this one stands for

	mu      sync.Mutex // guards the rest
	stage   Stage
	outcome O               // fixed once finished is set
	fault   *Fault          // likewise
	done    chan struct{}   // made on first need
	stopped <-chan struct{} // set if the job outlives its outcome
	onDone  func()
	reader  func()   // a subscriber's goroutine, until it starts
	feed    *feed[O] // made on first need
}

// Stage is how far a job has come. A time is zero until it has been reached.
type Stage struct {
	Submitted, Started, Finished time.Time

	PID    int
	Paused bool
}

// Init makes the job pending. It comes before any other use.
func (s *State[O]) Init(number uint64, submitted time.Time, control Controller) {
	s.number, s.control = number, control
	s.stage.Submitted = submitted
	s.waiters.Add(1)
}

// InitAs is Init for a job that stands for another, whose id it takes.
func (s *State[O]) InitAs(other *State[O], control Controller) {
	s.Init(other.number, other.Stage().Submitted, control)
	s.name = other.name
	s.Follow(other)
}

// Follow has the job show another's stage and captured output, for as long as neither has finished.
func (s *State[O]) Follow(other *State[O]) { s.follows.Store(other) }

// Followed returns what was last given to Follow.
func (s *State[O]) Followed() *State[O] { return s.follows.Load() }

// SetName gives the job an id in place of Init's number, before the caller has it.
func (s *State[O]) SetName(name string) { s.name = name }

// Name returns what was given to SetName.
func (s *State[O]) Name() string { return s.name }

// ID returns the job's name, or else its number.
func (s *State[O]) ID() string {
	if s.name != "" {
		return s.name
	}
	return strconv.FormatUint(s.number, 10)
}

// Control returns what was given to Init.
func (s *State[O]) Control() Controller { return s.control }

// Stage returns how far the job has come.
func (s *State[O]) Stage() Stage {
	s.mu.Lock()
	stage := s.stage
	s.mu.Unlock()
	other := s.follows.Load()
	if other == nil || !stage.Finished.IsZero() {
		return stage
	}
	if theirs := other.Stage(); theirs.Finished.IsZero() {
		stage.Started, stage.PID, stage.Paused = theirs.Started, theirs.PID, theirs.Paused
	}
	return stage
}

// Start marks the job as running in process pid.
func (s *State[O]) Start(pid int, at time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished.Load() {
		s.stage.PID, s.stage.Started = pid, at
	}
}

// Unstart makes the job pending again, for one that turned out not to have begun.
func (s *State[O]) Unstart() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.finished.Load() {
		s.stage = Stage{Submitted: s.stage.Submitted}
	}
}

// SetPaused marks a running job as paused, or a paused one as running.
func (s *State[O]) SetPaused(paused bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stage.Paused = paused && !s.stage.Started.IsZero()
}

// Linger says, before Finish, that the job may go on running until stopped is closed.
func (s *State[O]) Linger(stopped <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = stopped
}

// Finish gives the job its outcome, and calls what was given to WhenDone. Only the first call counts.
func (s *State[O]) Finish(outcome O, at time.Time) {
	s.mu.Lock()
	if s.finished.Load() {
		s.mu.Unlock()
		return
	}
	s.outcome, s.stage.Finished = outcome, at
	onDone, stopped := s.onDone, s.stopped
	s.onDone = nil
	s.finished.Store(true)
	if s.done != nil {
		close(s.done)
	}
	s.mu.Unlock()

	s.waiters.Done()
	if s.file != nil {
		s.file.closeAfter(stopped)
	}
	if onDone != nil {
		onDone()
	}
}

// Finished reports whether the job has its outcome.
func (s *State[O]) Finished() bool { return s.finished.Load() }

// Outcome returns the outcome of a job that has finished, and what went wrong with its output, if anything did.
func (s *State[O]) Outcome() (O, *Fault) { return s.outcome, s.fault }

// Wait reports whether the job finished before ctx ended.
func (s *State[O]) Wait(ctx context.Context) bool {
	if !s.Finished() {
		s.control.Assist()
	}
	switch ended := ctx.Done(); {
	case s.Finished():
	case ended == nil:
		s.waiters.Wait()
	default:
		select {
		case <-s.Done():
		case <-ended:
		}
	}
	return s.Finished()
}

// WhenDone calls f on whichever goroutine gives the job its outcome, or at once if it has one. f must not block.
func (s *State[O]) WhenDone(f func()) {
	s.mu.Lock()
	finished := s.finished.Load()
	switch earlier := s.onDone; {
	case finished:
	case earlier == nil:
		s.onDone = f
	default:
		s.onDone = func() { earlier(); f() }
	}
	s.mu.Unlock()
	if finished {
		f()
	}
}

// Done returns a channel that is closed once the job has its outcome.
func (s *State[O]) Done() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.doneLocked()
}

// Stopped returns what was given to Linger, or else what Done does.
func (s *State[O]) Stopped() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped != nil {
		return s.stopped
	}
	return s.doneLocked()
}

func (s *State[O]) doneLocked() chan struct{} {
	if s.done == nil {
		s.done = make(chan struct{})
		if s.finished.Load() {
			close(s.done)
		}
	}
	return s.done
}
