package spawner

import (
	"time"

	"github.com/wproto/wproto"
)

// EventKind says what happened.
type EventKind string

// The kinds of event. A job can start more than once, if a worker turns out not to have begun it.
const (
	JobStarted          EventKind = "job started"
	JobSlow             EventKind = "job slow" // once, when it has run for 30 s
	JobFinished         EventKind = "job finished"
	WorkerStarted       EventKind = "worker started"
	WorkerFailedToStart EventKind = "worker failed to start"
	WorkerExited        EventKind = "worker exited"
)

// Event is what Config.OnEvent is told.
type Event struct {
	Kind EventKind
	Time time.Time
	PID  int // of the worker, if there is one

	Job               *wproto.Job // nil for a worker's event
	Method, Name, Tag string
	Outcome           wproto.Outcome // for JobFinished

	Err error // why a worker did not start, or how it died if the pool had not asked it to stop
}

func (p *Pool) emitLocked(e Event) {
	if p.cfg.OnEvent == nil {
		return
	}
	posted := new(e) // so that e stays off the heap when there is no hook
	posted.Time = p.now
	p.notes.events.post(e.Outcome.Result.Size(), func() {
		if posted.Kind == JobFinished {
			<-posted.Job.Done() // follows the unlock at once
		}
		p.cfg.OnEvent(*posted)
	})
}

func (p *Pool) emitJobLocked(kind EventKind, t *task, outcome wproto.Outcome) {
	if p.cfg.OnEvent != nil {
		p.emitLocked(Event{Kind: kind, PID: t.Job().PID(), Job: t.Job(), Method: t.req.Method, Name: t.req.Name, Tag: t.req.Tag, Outcome: outcome})
	}
}
