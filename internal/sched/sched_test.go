package sched

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomModel(seed uint64) *model {
	r := rand.New(rand.NewPCG(seed, 1))
	cfg := Config{
		Workers: 1 + r.IntN(4), Queue: pick(r, 2, 100), MaxWaiting: 4, MaxDepth: 3, Grace: time.Second, CPUs: pick(r, 2, 8),
		RecycleJobs: pick(r, 0, 0, 1, 7), RecycleAge: pick(r, 0, 0, time.Second), IdleTimeout: pick(r, 0, 0, time.Second),
	}
	return newModel(seed, cfg, Traits{Slots: pick(r, 1, 1, 3), Room: pick(r, 0, 1000, 1000), Alone: true, FirstID: 2})
}

// event makes one thing happen: mostly progress, and otherwise something that a caller or a fault does.
func (m *model) event() {
	r := m.rand
	switch n := r.IntN(1000); {
	case n < 60:
		m.submit(Job{
			Size: pick(r, 50, 50, 50, 900), Output: r.IntN(20) == 0, Command: r.IntN(30) == 0, NoWait: r.IntN(5) == 0,
			Timeout: pick(r, 0, 0, 0, time.Millisecond), QueueTimeout: pick(r, 0, 0, 0, time.Millisecond),
		})
	case n < 80 && len(m.jobs) > 0:
		m.disturbJob(pick(r, m.jobs...))
	case n < 84 && len(m.processes) > 0:
		m.disturbProcess(pick(r, m.processes...))
	case n == 84:
		m.Resize(1 + r.IntN(4))
	case n < 88:
		m.pass(pick(r, time.Millisecond, 10*time.Millisecond, time.Second, time.Minute))
	case n < 150:
		m.pass(time.Microsecond)
	case len(m.processes) > 0:
		m.progress(pick(r, m.processes...), r.IntN(progressSteps))
	}
}

func (m *model) disturbJob(j *modelJob) {
	switch w := j.worker; m.rand.IntN(5) {
	case 0:
		m.Cancel(&j.Job, wire.Errorf(protocol.CodeCancelled, "cancelled"), pick(m.rand, Firmly, Patiently))
	case 1:
		m.askers++
		m.Signal(&j.Job, pick(m.rand, syscall.SIGSTOP, syscall.SIGCONT, syscall.SIGUSR1), j)
	case 2:
		if j.QueueTimeout > 0 && m.now-j.submitted >= j.QueueTimeout {
			m.Expire(&j.Job)
		}
	case 3:
		if w != nil && j.runs == 1 && !j.Command {
			m.Stalled(w, j.id, m.rand.IntN(2) == 0)
		}
	case 4:
		if w == nil || j.runs == 0 || j.Command {
			return
		}
		if _, refusal := m.Nest(w, j.id); refusal == nil {
			c := &Child{}
			if m.submit(Job{Size: 50, Depth: j.Depth + 1, AsChild: c}).accepted {
				m.Adopt(&j.Job, c)
			}
		}
	}
}

func (m *model) disturbProcess(p *process) {
	switch {
	case p.ready:
		p.dead = true
	case p.IsCommand:
		m.CommandEnded(p.Worker, wproto.Outcome{Error: &wproto.Error{Code: protocol.CodeNoWorker}})
	default:
		m.FailedToStart(p.Worker, &wproto.Error{Code: protocol.CodeNoWorker}, m.rand.IntN(2) == 0)
	}
}

// check compares all that the scheduler keeps up to date with a fresh count.
func (m *model) check() {
	var count census
	placed := 0
	for _, w := range m.workers {
		count.add(w.census(), 1)
		placed += len(w.jobs)
		m.checkWorker(w)
	}
	must(count == m.count, "the census is %+v, and should be %+v", m.count, count)

	states, active := map[JobState]int{}, 0
	for _, j := range m.jobs {
		states[j.state]++
		active += one(j.accepted && j.outcomes == 0)
	}
	must(states[Queued] == m.queue.len && m.queue.len == len(m.queue.all()) && states[Blocked] == m.blocked.len, "each waiting job is in its line")
	must(placed == len(m.jobs)-m.queue.len-m.blocked.len && active == m.active, "every other job is on a worker")
	must(m.blocked.len == 0 || m.queueFull(), "no caller is blocked while the queue has room")

	for _, lines := range m.queue.lines {
		for _, line := range lines {
			for k := line.head; k != nil && k.next != nil; k = k.next {
				must(k.item.before(k.next.item), "each line is in order")
			}
		}
	}
	for _, j := range m.queue.firsts(nil) {
		couldStart := m.idle.len > 0 && m.count.busy < m.size || m.roomy.len > 0 && !m.newest.excludes(j)
		betterOffWaiting := m.awake != nil && m.awake.takesAhead(j) && len(m.awake.jobs) > m.awake.Slots
		must(j.Command || !couldStart || betterOffWaiting, "no job waits beside a free slot, except for a worker that is nearly ready for it")
	}
}

func (m *model) checkWorker(w *Worker) {
	var sum work
	for i, j := range w.jobs {
		sum.bytes += j.Size
		sum.load += j.cost
		sum.waiting += one(j.state == Waiting)
		must(j.worker == w && j.state >= Ahead && j.state <= Stopping, "a worker's jobs know it")
		must((i < w.running) == (j.started != 0), "the jobs that have begun come first")
		must(len(w.jobs) == 1 || !w.excludes(j), "a job that needs a worker to itself has it")
	}
	must(sum.bytes == w.bytes && sum.load == w.load && sum.waiting == w.waiting && w.owed >= 0, "a worker's sums are right")
	must(w.state == Starting || w.running == min(len(w.jobs), w.Slots), "every slot is filled")
	must(w.Room > 0 || len(w.jobs) <= w.Slots, "nothing is sent ahead without tickets")
	must(len(w.jobs) == 0 || w.recalling || w.state == Starting || w.wakeAt != 0 || !slices.ContainsFunc(w.jobs, needsTimer), "a job that can fall due has a timer")
	must((w.node.list == &m.idle) == (w.open() && len(w.jobs) == 0), "the idle are listed")
}

func needsTimer(j *Job) bool { return j.started != 0 && j.Timeout > 0 && !j.timedOut }

// settle lets sound workers go on until the pool has closed.
func (m *model) settle() {
	for round := 0; !m.closed; round++ {
		must(round < 5000, "a pool that is shut down closes")
		for _, p := range slices.Clone(m.processes) {
			for step := 0; step < progressSteps && p.state != Gone; step++ {
				m.progress(p, step)
				m.Decide()
				m.check()
			}
		}
		m.pass(5 * time.Millisecond)
		m.Decide()
	}
}

func TestThePromisesHoldAfterEveryEvent(t *testing.T) {
	for seed := range uint64(150) {
		require.NotPanics(t, func() {
			m := randomModel(seed)
			for i := range 4000 {
				if i == 3500 {
					pick(m.rand, m.Drain, m.Shutdown, m.Abort)()
				}
				m.event()
				m.Decide()
				m.check()
			}
			m.Shutdown()
			m.settle()
			must(len(m.jobs) == 0 && len(m.processes) == 0 && m.askers == 0, "a closed pool has no job, worker or asker left")
		}, "seed %d", seed)
	}
}

// echoing is a model whose workers answer at once, at next to no cost.
type echoing struct {
	modelActions
	sent []request
	to   []*Worker
}

func (e *echoing) Send(w *Worker, j *Job, id uint64) {
	e.sent, e.to = append(e.sent, request{id, jobOf(j)}), append(e.to, w)
}

func (*echoing) Begin(*Job, *Worker)         {}
func (*echoing) Finish(*Job, wproto.Outcome) {}
func (*echoing) Release(*Job)                {}

// BenchmarkAJob keeps every worker busy with slow jobs. Its time must not double from 2 workers to 256.
func BenchmarkAJob(b *testing.B) {
	for _, workers := range []int{2, 256} {
		b.Run(fmt.Sprint(workers, " workers"), func(b *testing.B) {
			m := newModel(0, Config{Workers: workers, Queue: 10_000, CPUs: 2}, Traits{Slots: 1, Room: 1 << 15})
			e := &echoing{modelActions: modelActions{m}}
			m.do = e
			for _, p := range m.processes {
				m.Ready(p.Worker, m.traits)
			}
			submit := func(j *modelJob) {
				*j = modelJob{Owner: j}
				_ = m.Submit(&j.Job, "m")
				m.Decide()
			}
			for range 2 * workers {
				submit(new(modelJob))
			}
			answer := make([]wire.Answer, 1)
			for b.Loop() {
				r, w := e.sent[0], e.to[0]
				e.sent, e.to = e.sent[1:], e.to[1:]
				m.pass(10 * time.Millisecond)
				answer[0].ID = r.id
				m.Replied(w, answer)
				m.Decide()
				submit(r.job)
			}
		})
	}
}
