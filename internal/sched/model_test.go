package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// model is a scheduler's owner, with workers that keep to the protocol. It panics at an action that breaks a promise.
type model struct {
	*Scheduler
	rand      *rand.Rand
	traits    Traits
	jobs      []*modelJob // that have not been released
	processes []*process  // that have not gone
	wakeAt    Time
	askers    int // that have had no answer
	closed    bool
}

type modelJob struct {
	Job
	accepted, begun bool
	runs, outcomes  int
}

type request struct {
	id  uint64
	job *modelJob
}

type process struct {
	*Worker
	wakeAt   Time
	ready    bool
	dead     bool
	reported bool     // its death
	outbox   []func() // actions that have yet to be carried out
	inbox    []request
	tickets  []uint64
	running  []request
	answers  []wire.Answer // written, and not yet read

	recalling, inputClosed, killed bool
}

func newModel(seed uint64, cfg Config, traits Traits) *model {
	m := &model{rand: rand.New(rand.NewPCG(seed, 0)), traits: traits}
	cfg.Rand, cfg.StartWorkers = m.rand, cfg.Workers
	m.Scheduler = New(cfg, modelActions{m})
	gen := &Generation{Number: 1}
	for range cfg.Workers {
		m.Start(gen)
	}
	return m
}

func must(holds bool, promise string, args ...any) {
	if !holds {
		panic("broken: " + fmt.Sprintf(promise, args...))
	}
}

func jobOf(j *Job) *modelJob       { return j.Owner.(*modelJob) }
func processOf(w *Worker) *process { return w.Owner.(*process) }

type modelActions struct{ *model }

func (modelActions) Admit(j *Job, refusal *wproto.Error) { jobOf(j).accepted = refusal == nil }
func (modelActions) Unbegin(j *Job)                      { jobOf(j).begun = false }
func (modelActions) SetPaused(*Job, bool)                {}
func (modelActions) Slow(*Job, *Worker)                  {}
func (modelActions) Stopping(*Job, Time)                 {}
func (modelActions) StopChild(*Child, Manner)            {}
func (modelActions) Cancel(*Worker, uint64)              {}
func (modelActions) Weigh(*Worker)                       {}
func (modelActions) Closing()                            {}
func (m modelActions) Closed()                           { m.closed = true }
func (m modelActions) Refuse(any, error)                 { m.askers-- }

func (modelActions) Begin(j *Job, _ *Worker) {
	must(!jobOf(j).begun, "a job begins once for each worker")
	jobOf(j).begun = true
}

func (modelActions) Finish(j *Job, outcome wproto.Outcome) {
	job, e := jobOf(j), outcome.Error
	job.outcomes++
	must(job.accepted && job.outcomes == 1, "an accepted job has one outcome")
	must(e != nil || job.runs == 1, "a job that completed has run")
	must(e == nil || !e.NotStarted && e.Status() != wproto.Rejected || job.runs == 0, "a job that ran is not said to be unstarted: %v", e)
}

func (m modelActions) Release(j *Job) {
	i := slices.Index(m.jobs, jobOf(j))
	must(i >= 0 && jobOf(j).outcomes == one(jobOf(j).accepted), "a job is released once, after its outcome")
	m.jobs = slices.Delete(m.jobs, i, i+1)
}

func (m modelActions) Start(w *Worker) {
	w.Owner = &process{Worker: w}
	m.processes = append(m.processes, processOf(w))
}

func (m modelActions) Run(w *Worker, j *Job) {
	m.Start(w)
	processOf(w).inbox = []request{{job: jobOf(j)}}
}

func (modelActions) Send(w *Worker, j *Job, id uint64) {
	p := processOf(w)
	must(!p.recalling && w.owed == 0 && w.state == Serving, "no ticket is issued during a recall, or to a worker on its way out")
	p.outbox = append(p.outbox, func() {
		p.tickets, p.inbox = append(p.tickets, id), append(p.inbox, request{id, jobOf(j)})
	})
}

func (m modelActions) TakeBack(w *Worker) {
	p, first := processOf(w), uint64(0)
	must(!p.recalling, "recalls do not overlap")
	p.recalling = true
	takeTickets := func() {
		if len(p.tickets) > 0 && w.Room > 0 {
			first, p.tickets = p.tickets[0], nil
		}
	}
	p.outbox = append(p.outbox, takeTickets, func() {
		p.recalling = false
		m.TookBack(w, first)
	})
}

func (m modelActions) Signal(w *Worker, sig syscall.Signal, asker any) {
	p := processOf(w)
	must(!p.recalling, "no signal is sent during a recall")
	p.outbox = append(p.outbox, func() {
		if asker != nil {
			m.askers--
			hitsOthers := slices.ContainsFunc(p.running, func(r request) bool { return r.job != asker })
			must(Harmless(sig) || !hitsOthers, "a caller's signal hits only its own job")
		}
		p.killed = p.killed || sig == syscall.SIGKILL
	})
}

func (modelActions) CloseInput(w *Worker) {
	must(len(w.jobs) == 0, "a worker's input is closed after its last job")
	processOf(w).inputClosed = true
}

func (m modelActions) Gone(w *Worker, _ End) {
	p := processOf(w)
	m.processes = slices.DeleteFunc(m.processes, func(other *process) bool { return other == p })
	p.dead, p.reported = true, true
	for len(p.outbox) > 0 {
		p.carryOut()
	}
}

func (m modelActions) Wake(w *Worker, at Time) {
	if w == nil {
		m.wakeAt = at
	} else {
		processOf(w).wakeAt = at
	}
}

func (p *process) carryOut() {
	action := p.outbox[0]
	p.outbox = p.outbox[1:]
	action()
}

func (m *model) submit(j Job) *modelJob {
	job := &modelJob{Job: j}
	job.Owner = job
	m.jobs = append(m.jobs, job)
	refusal := m.Submit(&job.Job, fmt.Sprint(m.rand.IntN(2)))
	job.accepted = refusal == nil && job.state != Blocked
	return job
}

// progress has one of the steps that a sound worker and its host take happen, if it can.
func (m *model) progress(p *process, step int) {
	switch {
	case step == 0 && len(p.outbox) > 0:
		p.carryOut()
	case step == 1 && !p.ready:
		p.ready = true
		m.Ready(p.Worker, m.traits)
	case step == 2 && p.ready && !p.dead && len(p.inbox) > 0 && len(p.running) < p.Slots:
		p.begin()
	case step == 3 && !p.dead && len(p.running) > 0:
		i := m.rand.IntN(len(p.running))
		p.answers = append(p.answers, wire.Answer{ID: p.running[i].id})
		p.running = slices.Delete(p.running, i, i+1)
	case step == 4 && len(p.answers) > 0 && p.IsCommand:
		m.CommandEnded(p.Worker, wproto.Outcome{})
	case step == 4 && len(p.answers) > 0:
		answers := p.answers
		p.answers = nil
		m.Replied(p.Worker, answers)
	case step == 5 && (p.killed || p.inputClosed) && !p.dead:
		p.dead = true
	case step == 5 && p.dead && !p.reported && len(p.answers) == 0:
		m.reportDeath(p)
	case step == 6 && p.wakeAt != 0 && p.wakeAt <= m.now:
		p.wakeAt = 0
		m.Tick(p.Worker, len(p.answers) > 0)
	}
}

const progressSteps = 7

func (p *process) begin() {
	r := p.inbox[0]
	p.inbox = p.inbox[1:]
	for len(p.tickets) > 0 && p.tickets[0] < r.id {
		p.tickets = p.tickets[1:]
	}
	if p.Room > 0 && (len(p.tickets) == 0 || p.tickets[0] != r.id) {
		p.answers = append(p.answers, wire.Answer{ID: r.id, Outcome: wproto.Outcome{Error: &wproto.Error{Code: protocol.CodeNotStarted}}})
		return
	}
	p.tickets = p.tickets[min(len(p.tickets), 1):]
	r.job.runs++
	must(r.job.runs == 1, "no job runs twice")
	must(r.job.state != Done, "no job starts once it is done")
	p.running = append(p.running, r)
}

func (m *model) reportDeath(p *process) {
	p.reported = true
	crash := &wproto.Error{Code: protocol.CodeCrashed}
	if p.IsCommand {
		m.CommandEnded(p.Worker, wproto.Outcome{Error: crash})
	} else {
		m.Exited(p.Worker, crash)
	}
}

func (m *model) pass(d time.Duration) { m.SetTime(m.now + d) }
