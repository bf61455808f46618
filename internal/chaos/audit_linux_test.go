package chaos

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// poisonExit is the status of a fragile worker that has read a poisoned request.
const poisonExit = 9

// auditor holds each outcome of a round against the ledger, and against what the test did.
type auditor struct {
	*round
	doomed map[int]string // the processes in which a job started that ends them, and how it does
	// bloated are the workers that the memory limit killed with no such job. Each bloated request can cause two.
	bloated map[int]bool
	bloats  int
	victims map[int]int // how many jobs each death is blamed for
}

func (r *round) audit() {
	a := auditor{round: r, doomed: map[int]string{}, bloated: map[int]bool{}, victims: map[int]int{}}
	for _, c := range r.deck {
		a.noteDoom(c)
	}
	for _, c := range r.deck {
		a.auditCard(c)
	}
	for pool, want := range r.counts {
		got := pool.Stats().Outcomes
		if !want.allows(got) {
			r.fault(nil, "a pool counts the outcomes %v, and its callers %+v", got, *want)
		}
		*want = counts{heard: maps.Clone(got)}
	}
}

func (a *auditor) noteDoom(c *card) {
	if c.kind == bloat {
		a.bloats++
	}
	for _, at := range c.starts {
		if c.kind.act == "exit" && at.attempt < goodAttempt {
			a.doomed[at.process] = "an exit"
		}
		if c.kind == hog {
			a.doomed[at.worker], a.doomed[at.process] = "the memory limit", "the memory limit"
		}
	}
}

// counts is what a pool's Stats should say.
type counts struct {
	heard   map[wproto.Status]uint64
	unheard uint64 // nested jobs that may have had an outcome, which no parent passed on
}

func newCounts() *counts { return &counts{heard: map[wproto.Status]uint64{}} }

func (n *counts) allows(got map[wproto.Status]uint64) bool {
	for status, heard := range n.heard {
		if got[status] < heard {
			return false
		}
	}
	var more uint64
	for status, counted := range got {
		more += counted - n.heard[status]
	}
	return more <= n.unheard
}

func (a *auditor) poolOf(c *card) *spawner.Pool {
	if c.named {
		return a.other
	}
	return a.pool
}

func (a *auditor) auditCard(c *card) {
	if c.effect != "" {
		a.seen.add(c.kind, c.effect)
	}
	if len(c.starts) > 1 {
		a.seen.add(c.kind, "tried again")
	}
	if c.parent != nil && c.ms == testkit.Forever && len(c.starts) > 0 {
		a.seen.add(c.parent.kind, "stopped its child") // or the pool would not be idle
	}
	if c.parent != nil && len(c.parent.starts) == 0 && len(c.starts) > 0 {
		a.fault(c, "started, and its parent did not")
	}
	counts := a.counts[a.poolOf(c)]
	if c.parent != nil && !c.named && len(c.tries) == 0 {
		counts.unheard++
		return
	}
	if len(c.tries) > c.attempts() || slices.ContainsFunc(c.starts, func(at start) bool { return at.attempt > len(c.tries) }) {
		a.fault(c, "had a try that nobody asked for")
	}
	for _, y := range c.tries {
		// The host can turn a nested job away before it is any pool's.
		if c.parent != nil && y.job == nil && deniesStart(y.outcome.Error) {
			counts.unheard++
		} else {
			counts.heard[y.outcome.Status()]++
		}
		var at start
		for _, s := range c.starts {
			if s.attempt == y.attempt {
				at = s
			}
		}
		problem := a.judge(c, y, at)
		if problem != "" {
			a.fault(c, "%s, in attempt %d", problem, y.attempt)
		}
	}
}

// deniesStart reports whether an error says that the handler did not run.
func deniesStart(e *wproto.Error) bool {
	return e != nil && (e.NotStarted || e.Is(wproto.ErrRejected) || e.Is(wproto.ErrMethodNotFound) || e.Is(wproto.ErrInvalidParams))
}

// judge says what is wrong with the outcome of a try, if anything. at is zero if the try did not start.
func (a *auditor) judge(c *card, y *try, at start) string {
	e, started := y.outcome.Error, at.worker != 0
	if y.job != nil {
		now, _ := y.job.Outcome()
		if code(now.Error) != code(e) || y.job.Status() != y.outcome.Status() {
			return "changed its outcome"
		}
	}
	switch {
	case y.outcomes != 1:
		return fmt.Sprintf("had %d outcomes", y.outcomes)
	case !started && (e == nil || c.streamed):
		return "gave a value, and did not start"
	case e == nil:
		a.seen.add(c.kind, "completed")
		return a.judgeResult(c, y, at)
	case started && (y.refused || deniesStart(e)):
		return "started, though it was reported as not started"
	case started && e.Is(wproto.ErrCrashed) && e.PID != at.worker && e.PID != at.process:
		return "was blamed on the death of another process"
	case e.Is(wproto.ErrTimeout) && c.parent == nil && y.job != nil && y.job.Times().Finished.Sub(y.job.Times().Submitted) < c.delay:
		return "timed out before its limit"
	}
	cause := a.cause(c, y, started)
	if cause == "" {
		return "ended so through nothing that was done to it"
	}
	a.seen.add(c.kind, cause)
	return ""
}

// result is what the methods "mirror" and "nest" return. "run" returns At alone.
type result struct {
	At       [3]int // id, attempt and pid
	Data     []byte
	Children []struct {
		Result wproto.Payload
		Error  *wproto.Error
	}
}

func (a *auditor) judgeResult(c *card, y *try, at start) string {
	acted := y.attempt < goodAttempt && slices.Contains([]string{"fail", "exit", "hang", "poison"}, c.kind.act)
	if acted || c.ms == testkit.Forever || c.is(bloat, leftStream, noOutput, unknownMethod, badParams) {
		return "cannot have completed"
	}
	if y.job != nil && y.job.PID() != at.worker && y.job.PID() != at.process {
		return fmt.Sprintf("completed in process %d, where it did not start", y.job.PID())
	}
	if c.told != 0 && c.told != at.process {
		return fmt.Sprintf("was said to start in process %d", c.told)
	}
	var got result
	var err error
	switch c.kind.method {
	case "stream":
		return ""
	case "run":
		err = y.outcome.Result.Decode(&got.At)
	default:
		err = y.outcome.Result.Decode(&got)
	}
	switch {
	case err != nil || got.At != [3]int{c.id, y.attempt, at.process}:
		return fmt.Sprintf("got the result of another: %v (%v)", got.At, err)
	case c.kind.method == "mirror" && !bytes.Equal(got.Data, c.blob()):
		return fmt.Sprintf("got back %d bytes that differ from its %d", len(got.Data), c.size)
	case c.kind.method == "nest" && c.kind != leavingParent:
		return a.hearChildren(c, got)
	}
	return ""
}

// hearChildren gives nested jobs the outcomes that their parent passed on, which are judged in their turn.
func (a *auditor) hearChildren(c *card, got result) string {
	if len(got.Children) != len(c.children) {
		return fmt.Sprintf("heard from %d nested jobs of %d", len(got.Children), len(c.children))
	}
	all := len(c.children) > 0
	for i, nested := range c.children {
		heard := wproto.Outcome(got.Children[i])
		all = all && heard.Error == nil
		if len(nested.tries) == 0 {
			nested.tries = []*try{{attempt: 1, outcome: heard, outcomes: 1}}
			continue
		}
		y := nested.tries[0]
		if code(heard.Error) != code(y.outcome.Error) && !a.stoppedWith(c) {
			return fmt.Sprintf("heard %v from nested job %d", heard.Error, nested.id)
		}
		if heard.Error == nil {
			y.outcome = heard
		}
	}
	if all {
		a.seen.add(c.kind, "heard from both pools")
	}
	return ""
}

// stoppedWith reports whether the jobs that are nested in c had cause to be stopped.
func (a *auditor) stoppedWith(c *card) bool {
	if c == nil {
		return false
	}
	completed := len(c.tries) > 0 && c.tries[0].outcome.Error == nil
	return !completed || c.kind != parent || a.ending == closePool || a.stoppedWith(c.parent)
}

// cause names what the test did that explains a try's error, or returns "". No job is excused as the neighbour of one
// that had to be killed: each ends well within the bound for which such a kill waits.
func (a *auditor) cause(c *card, y *try, started bool) string {
	e, status := y.outcome.Error, y.outcome.Status()
	ownStop := status == wproto.Cancelled && c.cancelled ||
		status == wproto.TimedOut && (c.hasRunLimit() || c.kind == queueLimit && e.NotStarted)
	switch {
	case ownStop && c.kind == hang && started:
		return "stopped by force"
	case ownStop && e.NotStarted:
		return string(status) + " while waiting"
	case ownStop && started:
		return string(status) + " while running"
	case ownStop:
		return string(status) + " as it started"
	case (status == wproto.Cancelled || status == wproto.TimedOut) && a.stoppedWith(c.parent):
		return "stopped with its parent"
	case e.Is(wproto.ErrMethodNotFound) && c.kind == unknownMethod,
		e.Is(wproto.ErrInvalidParams) && c.kind == badParams,
		e.Code == protocol.CodeUnavailable && c.kind == noOutput:
		return "refused"
	case status == wproto.Failed && c.kind.act == "fail" && started && e.Message == fmt.Sprintf("job %d failed", c.id):
		return "failed"
	case e.Is(wproto.ErrQueueFull) && (c.kind == noWait || c.parent != nil):
		return "queue full"
	case e.Is(wproto.ErrClosed) && c.parent == nil && (a.ending == shutDown && y.refused || a.ending == drain),
		(e.Is(wproto.ErrClosed) || status == wproto.Cancelled) && a.ending == closePool:
		return "pool closed"
	case status == wproto.Crashed && c.signalled && e.Signal == "SIGHUP":
		return "crashed by its signal"
	case status == wproto.Crashed || e.Is(wproto.ErrNoWorker): // the second, if it was next to start at two deaths
		return a.causeOfDeath(c, e)
	}
	return ""
}

// causeOfDeath names what the test did to the process that an error blames, or returns "".
func (a *auditor) causeOfDeath(c *card, e *wproto.Error) string {
	slots := 1
	if a.shared && !c.named {
		slots = sharedSlots
	}
	a.victims[e.PID]++
	if a.victims[e.PID] > slots && (!a.forks || a.doomed[e.PID] == "") { // forks are so many that their pids come round
		a.fault(c, "is one of more jobs than process %d had slots for, that are blamed on its death", e.PID)
	}
	by := string(e.Status()) + " by "
	_, killed := a.killed.Load(e.PID)
	switch {
	case killed && e.Signal == "SIGKILL":
		return by + "a kill"
	case a.doomed[e.PID] != "":
		return by + a.doomed[e.PID]
	case a.fragile && e.ExitCode != nil && *e.ExitCode == poisonExit:
		return by + "poison"
	case e.Signal != "SIGKILL" || !strings.Contains(e.Message, "memory limit"):
		return ""
	}
	a.bloated[e.PID] = true
	switch {
	case len(a.bloated) > 2*a.bloats:
		return ""
	case c.kind == bloat:
		return "killed its reader"
	}
	return by + "a bloated request"
}
