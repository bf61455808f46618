package spawner

import (
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/sched"
)

// actions implements sched.Actions. Every method is called with the pool's lock held.
type actions struct{ *Pool }

func taskOf(j *sched.Job) *task        { return j.Owner.(*task) }
func workerOf(w *sched.Worker) *worker { return w.Owner.(*worker) }

func (p actions) Admit(j *sched.Job, refusal *wproto.Error) {
	if refusal != nil {
		p.counters.count(refusal)
	}
	taskOf(j).admitted <- refusal
}

func (p actions) Begin(j *sched.Job, sw *sched.Worker) {
	t, w := taskOf(j), workerOf(sw)
	t.worker = w
	t.Start(sw.PID, p.now)
	if t.req.Watch && !w.announces {
		t.Push(wproto.Update{Kind: wproto.StartUpdate, PID: sw.PID}, 0, nil)
	}
	p.emitJobLocked(JobStarted, t, wproto.Outcome{})
}

func (actions) Unbegin(j *sched.Job)                { taskOf(j).Unstart() }
func (actions) SetPaused(j *sched.Job, paused bool) { taskOf(j).SetPaused(paused) }

func (p actions) Slow(j *sched.Job, w *sched.Worker) {
	t := taskOf(j)
	p.notes.log(hclog.Warn, "job is still running", append(t.logFields(w.PID), "after", sched.SlowAfter)...)
	p.emitJobLocked(JobSlow, t, wproto.Outcome{})
}

func (p actions) Stopping(j *sched.Job, deadline sched.Time) {
	h := taskOf(j).handle
	p.afterUnlock(func() { h.StopWritingAt(p.timeOf(deadline)) })
}

func (p actions) StopChild(c *sched.Child, how sched.Manner) {
	n := c.Owner.(*nestedJob)
	if n.job != nil && how == sched.Firmly {
		p.afterUnlock(n.job.Cancel)
	} else {
		p.afterUnlock(n.abandon)
	}
}

func (p actions) Finish(j *sched.Job, outcome wproto.Outcome) {
	t := taskOf(j)
	if j.State() != sched.Done {
		t.stopped = make(chan struct{})
		t.Linger(t.stopped)
	}
	p.counters.count(outcome.Error)
	if submitted, started := j.Times(); started != 0 {
		p.counters.wait.add(started - submitted)
		p.counters.run.add(p.sched.Now() - started)
	}
	p.emitJobLocked(JobFinished, t, outcome)
	c := p.choresLocked()
	c.finished = append(c.finished, finished{t.handle, outcome})
}

func (p actions) Release(j *sched.Job) {
	t := taskOf(j)
	t.task = nil
	c := p.choresLocked()
	c.released = append(c.released, t)
}

func (p actions) Start(sw *sched.Worker) {
	w := p.newWorker(sw)
	go w.live(sw.Generation().Owner.(launcher))
}

func (p actions) Run(sw *sched.Worker, j *sched.Job) {
	w, t := p.newWorker(sw), taskOf(j)
	go w.runCommand(&command{Command: *t.command, input: t.req.Input, job: &t.Driver, output: j.Output})
}

func (p actions) Send(w *sched.Worker, j *sched.Job, id uint64) {
	t := taskOf(j)
	t.link = workerOf(w).link
	t.sends++
	workerOf(w).postLocked(step{kind: sendStep, id: id, task: t})
}

func (actions) TakeBack(w *sched.Worker)   { workerOf(w).postLocked(step{kind: takeBackStep}) }
func (actions) CloseInput(w *sched.Worker) { workerOf(w).postLocked(step{kind: closeStep}) }

func (actions) Cancel(w *sched.Worker, id uint64) {
	workerOf(w).postLocked(step{kind: cancelStep, id: id})
}

func (actions) Signal(w *sched.Worker, sig syscall.Signal, asker any) {
	answer, _ := asker.(chan error)
	workerOf(w).postLocked(step{kind: signalStep, signal: sig, answer: answer})
}

func (actions) Refuse(asker any, why error) { asker.(chan error) <- why }

func (actions) Weigh(w *sched.Worker) { go workerOf(w).enforceMemoryLimit() }

func (p actions) Gone(sw *sched.Worker, end sched.End) {
	w := workerOf(sw)
	if w.timer != nil {
		w.timer.Stop()
	}
	if end.Exit == nil {
		return
	}
	level, exit := hclog.Debug, Event{Kind: WorkerExited, PID: sw.PID}
	if end.Unclean {
		level = hclog.Warn
	}
	if end.Unclean && !end.Killed {
		exit.Err = end.Exit
		p.counters.crashed++
	}
	p.notes.log(level, end.Exit.Message, "running_jobs", end.Jobs)
	p.emitLocked(exit)
	w.postLocked(step{kind: releaseStep})
}

func (p actions) Wake(sw *sched.Worker, at sched.Time) {
	delay := at - p.sched.Now()
	if sw == nil {
		p.backoff.Reset(delay)
		return
	}
	w := workerOf(sw)
	if w.timer == nil {
		w.timer = time.AfterFunc(delay, w.tick)
	} else {
		w.timer.Reset(delay)
	}
}

func (p actions) Closing() {
	p.backoff.Stop()
	p.afterUnlock(p.stopLaunches)
}

func (p actions) Closed() {
	p.afterUnlock(func() { // which comes after the last job's Finish
		go func() {
			p.links.Wait()
			close(p.stopped)
		}()
	})
}
