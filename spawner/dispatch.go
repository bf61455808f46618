package spawner

import (
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const (
	// horizon is how much work is sent ahead. Slower jobs gain little from it, and go only to a free slot.
	horizon = 2 * time.Millisecond
	// quick is the pace below which a lone caller polls for its reply rather than sleep.
	quick = 75 * time.Microsecond
	// plenty is how many jobs a worker must have ahead of it for its replies to be left to gather.
	plenty = 8
	// longestGather bounds the time that this adds to a job.
	longestGather = 250 * time.Microsecond
	// patience is how long a job waits behind others on a worker before it is taken back.
	patience = 8 * time.Millisecond
	// mostReturns is how often a job can lose its slot before it starts. A request that takes long to read could
	// otherwise be taken back for ever, on the account of other jobs.
	mostReturns = 100
)

// dispatch fills every free slot, and sends jobs ahead to the worker that has just replied. So a lone job is written by
// its caller at once, while under load jobs gather in the queue and leave in batches.
func (s *scheduler) dispatch() {
	for again := s.queue.len > 0; again; {
		var few [4]*member
		staged := few[:0]
		stage := func(m *member) {
			if m.staged++; m.staged == 1 {
				staged = append(staged, m)
			}
			t := s.queue.remove(s.queue.head)
			m.sent, m.bytes, t.member = append(m.sent, t), m.bytes+t.size, m
		}
		for s.queue.len > 0 && !s.full {
			m := s.freest(s.queue.head)
			if s.full = m == nil; !s.full {
				stage(m)
			}
		}
		if m := s.replier; m != nil && m.open() && len(m.sent) >= m.slots && m.waiting == 0 {
			pace, width := max(m.pace, time.Microsecond), s.width()
			if s.narrow {
				pace = min(pace, wakeCost)
			}
			limit := min(m.slots+int(horizon/pace), (s.active+width-1)/width)
			worthAWrite := 4*len(m.sent) <= 3*limit
			for worthAWrite && m.open() && s.queue.len > 0 && len(m.sent) < limit && m.bytes+s.queue.head.size <= m.room &&
				!m.needsAll(s.queue.head) && len(m.sent)-m.slots < s.trust(s.queue.head) {
				stage(m)
			}
		}
		again = false
		for _, m := range staged {
			again = !s.commit(m) || again
		}
	}
}

// freest returns the least busy worker with a free slot, or nil. Of equals it takes the first, which keeps the same few
// warm. A worker that is on its way out still counts toward the pool's size while it runs a job.
func (s *scheduler) freest(t *task) *member {
	var idle, shared *member
	busy, brisk := 0, 0
	for _, m := range s.members {
		if m.busy() {
			if busy++; s.narrow && s.now.Sub(m.lastReply) < patience {
				brisk++
			}
		}
		switch {
		case !m.open() || len(m.sent) >= m.slots || len(m.sent) > 0 && m.needsAll(t):
		case len(m.sent) == 0 && idle == nil:
			idle = m
		case len(m.sent) > 0 && (shared == nil || len(m.sent) < len(shared.sent)):
			shared = m
		}
	}
	if t.command != nil && s.commands.full() {
		return nil
	}
	if t.command != nil && busy < s.size {
		return s.addCommand(t)
	}
	if idle != nil && busy < s.size && brisk < s.width() {
		return idle
	}
	return shared
}

// commit sends the staged tasks, and reports whether the worker took them all.
func (s *scheduler) commit(m *member) bool {
	first := len(m.sent) - m.staged
	left := m.staged - m.exec.send(m.sent[first:])
	m.staged = 0
	for range left {
		s.queue.pushFront(m.pop())
	}
	if first == 0 {
		m.lastReply = s.now
	}
	for i, t := range m.sent[first:] {
		if t.since = s.now; first+i < m.slots && !m.command {
			s.begin(m, t)
		}
	}
	if len(m.sent) > m.slots {
		s.wake(m, m.sent[m.slots].since.Add(patience))
	}
	if m.served+len(m.sent) >= m.staleAfter {
		s.outdate(m)
	}
	s.flush(m)
	if left > 0 { // the ticket pipe is full, of tickets for jobs that the worker refused
		s.takeBack(m)
		s.full = false
	}
	return left == 0
}

// begin notes that t has a slot, and starts its clock.
func (s *scheduler) begin(m *member, t *task) {
	t.running, t.since = true, s.now
	if t.Start(m.pid, s.now); t.req.Watch && !m.announces {
		t.Push(wproto.Update{Kind: wproto.StartUpdate, PID: m.pid}, 0, nil)
	}
	s.emitJob(JobStarted, t, wproto.Outcome{})
	first := slowAfter
	if t.req.Timeout > 0 {
		first = min(first, t.req.Timeout)
	}
	if s.cfg.MemoryLimit > 0 {
		first = min(first, memoryWatch)
	}
	s.wake(m, s.now.Add(first))
}

// replied takes a batch of replies from m, and returns how long its next ones can be left to gather.
func (s *scheduler) replied(m *member, replies []conn.Reply) time.Duration {
	s.lock()
	defer s.unlock()
	sample := min(s.now.Sub(m.lastReply)/time.Duration(len(replies)), 2*horizon)
	if m.served > 0 {
		sample = (3*m.pace + sample) / 4
	}
	m.pace, m.lastReply = sample, s.now
	s.replier, s.full, s.flaps, s.sinceWait = m, false, 0, min(s.sinceWait+len(replies), longAgo)
	s.countReplies(len(replies))
	for i := range replies {
		s.reply(m, &replies[i])
	}
	s.expectOwed(m)
	if len(m.sent) == 0 && s.idleLimit() > 0 {
		s.reviewLife(m)
	}
	if ahead := len(m.sent) - m.slots; ahead >= plenty {
		return min(m.pace*time.Duration(ahead)/4, longestGather)
	}
	return 0
}

func (s *scheduler) reply(m *member, r *conn.Reply) {
	switch i := m.find(r.ID); {
	case i < 0:
		m.owed--
	case r.Outcome.Error != nil && r.Outcome.Error.Code == protocol.CodeNotStarted:
		t := m.remove(i)
		var loss *wproto.Error
		if m.state == serving && (!r.Retire || m.served == 0) { // or a worker that runs nothing would get it for ever
			loss = r.Outcome.Error
		}
		s.retire(m)
		s.requeue(t, loss)
	default:
		t := m.remove(i)
		if !t.running {
			s.begin(m, t)
		}
		if e := r.Outcome.Error; t.done && e != nil && e.Trace != "" {
			s.notes.log(hclog.Warn, "timed-out job stopped", append(t.logFields(m.pid), "stack", stack(e))...)
		}
		m.served++
		s.finish(t, m.judge(t, r.Outcome))
	}
	if m.paused != nil && len(m.sent) == 0 { // the job had just finished when it was paused
		s.resume(m)
	}
	if r.Retire || m.state == retiring || m.served >= m.maxJobs {
		s.retire(m)
	}
	if m.state == retiring && m.nextSignal == 0 {
		s.wake(m, s.now) // a kill may have been waiting for this job
	}
	for i := min(len(m.sent), m.slots) - 1; i >= 0 && !m.sent[i].running; i-- {
		s.begin(m, m.sent[i])
	}
}

func stack(e *wproto.Error) string {
	if e.File == "" {
		return e.Trace
	}
	return fmt.Sprintf("%s:%d\n%s", e.File, e.Line, e.Trace)
}

// judge returns the outcome of a task that the worker has answered, or died on.
func (m *member) judge(t *task, outcome wproto.Outcome) wproto.Outcome {
	e := outcome.Error
	if e == nil {
		return outcome
	}
	if e.Code == protocol.CodeMethodNotFound {
		outcome.Error = suggest(e, t.req.Method, m.methods)
	}
	if e.Code == protocol.CodeCrashed && e.PID == 0 {
		e.PID = m.pid
	}
	if t.verdict != nil && (e.Code == protocol.CodeCancelled || e.Code == protocol.CodeTimeout ||
		e.Code == protocol.CodeCrashed && m.nextSignal != 0) {
		stopped := *e
		stopped.Code, stopped.Message = t.verdict.Code, t.verdict.Message
		outcome.Error = &stopped
	}
	return outcome
}

// takeBack returns to the queue every job that m has not started, as far as tickets can tell.
func (s *scheduler) takeBack(m *member) {
	for _, t := range s.unsend(m) {
		m.owed++
		s.requeue(t, nil)
	}
	if len(m.sent) == 0 {
		s.resume(m)
	}
	s.expectOwed(m)
}

// expectOwed bounds the wait for the replies to jobs that were taken back. A worker that has lost those requests would
// otherwise hold its place for ever, and get no job.
func (s *scheduler) expectOwed(m *member) {
	if m.owed > 0 && len(m.sent) == 0 {
		m.owedBy = s.now.Add(s.cfg.Grace)
		s.wake(m, m.owedBy)
	}
}

// unsend takes back m's tickets, and returns their tasks, last first.
func (s *scheduler) unsend(m *member) (tasks []*task) {
	if m.state == starting {
		return nil
	}
	first := m.exec.takeBack()
	for first > 0 && len(m.sent) > 0 && m.sent[len(m.sent)-1].wireID >= first {
		tasks = append(tasks, m.pop())
		s.full = false
	}
	return tasks
}

// requeue puts a task that certainly did not start at the head of the queue. loss is set if the task may be to blame
// for the loss of its worker: it then gets one more chance, on a worker of its own.
func (s *scheduler) requeue(t *task, loss *wproto.Error) {
	if t.running {
		t.returns++
	}
	if loss != nil {
		t.strikes++
	}
	t.running = false
	t.Unstart()
	switch {
	case t.done:
		s.spend(t)
	case s.aborted || s.drained && t.req.Depth == 0:
		s.finish(t, wproto.Outcome{Error: closed()})
	case t.verdict != nil:
		s.finish(t, wproto.Outcome{Error: notStarted(t.verdict)})
	case t.req.QueueTimeout > 0 && s.now.Sub(t.submitted()) >= t.req.QueueTimeout:
		s.finish(t, wproto.Outcome{Error: waitedTooLong(t)})
	case t.returns > mostReturns:
		e := wire.Errorf(protocol.CodeNoWorker, "the job was taken back %d times before a worker had read it", mostReturns)
		s.finish(t, wproto.Outcome{Error: e})
	case t.strikes > 1:
		e := *loss
		e.Code, e.Message = protocol.CodeNoWorker, "two workers were lost when this job was next to start: "+loss.Message
		e.Permanent = true
		s.finish(t, wproto.Outcome{Error: &e})
	default:
		s.queue.pushFront(t)
	}
}

func notStarted(verdict *wproto.Error) *wproto.Error {
	e := *verdict
	e.NotStarted = true
	return &e
}
