package spawner

import (
	"cmp"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// longestPoll bounds how long a caller polls for its reply.
const longestPoll = 150 * time.Microsecond

// childLink is the link to a real process.
type childLink struct {
	// These are fixed once the handshake is over.
	*child
	worker    *worker
	conn      *conn.Conn
	source    *proc.Source // that messages come from
	traits    sched.Traits
	abilities abilities

	unticketed uint64 // the first job that got no ticket; it belongs to whoever empties the outbox

	reading   sync.Mutex // the reader's role; it is taken before the pool's lock, and guards the next two
	sizeCheck sizeCheck
	muted     bool

	pollers atomic.Int32 // callers in poll

	printing atomic.Uint64 // the id of the job that owns stdout and stderr, if any
	held     atomic.Int64  // how many of the two wait for that job's reader
}

func (l *childLink) describe() (sched.Traits, *abilities) { return l.traits, &l.abilities }

func (l *childLink) read() *wproto.Error {
	var violation error
	l.source.Each(func() bool {
		l.reading.Lock()
		defer l.reading.Unlock()
		l.readAllLocked()
		ended, fault := l.conn.Ended()
		violation = fault
		return !ended
	})
	e := l.await(l.worker.pool.cfg.Grace)
	if violation != nil {
		e.Message = fmt.Sprintf("worker %d was killed for a protocol violation: %v", e.PID, violation)
	}
	return e
}

func (l *childLink) readAllLocked() {
	for l.conn.ReadOnce() {
	}
}

// poll saves two wake-ups, which cost more than a small job. Any number of callers can poll at once, and each reads for
// all. The last to leave hands the wire back to read.
func (l *childLink) poll(done func() bool) {
	l.pollers.Add(1)
	for began := time.Now(); !done() && time.Since(began) < longestPoll; {
		got := l.pollOnce()
		if done() {
			break
		}
		if got || l.pollers.Load() > 1 {
			runtime.Gosched() // another caller may have its reply
		}
		if !got {
			proc.Yield()
		}
	}
	others := l.pollers.Add(-1)
	if others > 0 {
		return
	}
	handedBack := l.tryHandBack()
	if !handedBack { // the caller must not wait for the lock, nor read without end
		go func() {
			l.reading.Lock()
			defer l.reading.Unlock()
			l.muteLocked(false)
			l.readAllLocked()
		}()
	}
}

func (l *childLink) pollOnce() bool {
	locked := l.reading.TryLock()
	if !locked {
		return false
	}
	defer l.reading.Unlock()
	l.muteLocked(true)
	return l.conn.ReadOnce()
}

// tryHandBack reports whether it could unmute the wire and leave it empty. What came while it was muted may wake no one.
func (l *childLink) tryHandBack() bool {
	locked := l.reading.TryLock()
	if !locked {
		return false
	}
	defer l.reading.Unlock()
	l.muteLocked(false)
	more := true
	for reads := 0; more && reads < 3; reads++ {
		more = l.conn.ReadOnce()
	}
	return !more
}

// muteLocked keeps what comes from waking read, or ends that. The end of the input wakes it either way.
func (l *childLink) muteLocked(muted bool) {
	if ended, _ := l.conn.Ended(); !ended && muted != l.muted {
		l.muted = muted
		l.source.Mute(muted)
	}
}

// replied is called by whoever reads.
func (l *childLink) replied(answers []wire.Answer) {
	for i := 0; i < len(answers) && l.printing.Load() != 0; i++ {
		if l.printing.CompareAndSwap(answers[i].ID, 0) {
			l.lendOutput(nil)
		}
	}
	if used := l.sizeCheck.excess(l); used > 0 {
		answers[len(answers)-1].Retire = true
		l.worker.pool.notes.log(hclog.Debug, "worker recycled for its memory", "pid", l.traits.PID, "bytes", used)
	}
	l.worker.replied(answers)
}

func (l *childLink) unread() bool {
	locked := l.reading.TryLock()
	if !locked {
		return true
	}
	defer l.reading.Unlock()
	ended, _ := l.conn.Ended()
	return !ended && (l.conn.MidMessage() || l.source.Unread() > 0)
}

func (l *childLink) issueTickets(first uint64, n int) bool {
	if l.traits.Room == 0 || l.unticketed != 0 {
		return true
	}
	issued := l.tickets.Issue(first, n)
	if issued < n {
		l.unticketed = first + uint64(issued)
	}
	return issued == n
}

func (l *childLink) takeBack() uint64 {
	first := cmp.Or(l.tickets.TakeBack(), l.unticketed)
	l.unticketed = 0
	return first
}

func (l *childLink) send(id uint64, req *wproto.Request, job *runner.Driver) {
	if l.traits.Alone && wire.WantsOutput(req) {
		l.lendOutput(job)
		l.printing.Store(id)
	}
	l.conn.Send(id, req, job)
}

// lendOutput gives stdout and stderr to a job, or with nil back to the log.
func (l *childLink) lendOutput(job *runner.Driver) {
	l.stdout.lend(job, wproto.StdoutUpdate, l.hold)
	l.stderr.lend(job, wproto.StderrUpdate, l.hold)
}

// hold lets a job whose output waits give up its slot, since its reader may be waiting for another job.
func (l *childLink) hold(change int) {
	l.held.Add(int64(change))
	l.worker.stallChanged(l.printing.Load())
}

func (l *childLink) stalled(id uint64) bool {
	return l.conn.Stalled(id) || l.held.Load() > 0 && l.printing.Load() == id
}

func (l *childLink) cancel(id uint64) {
	if l.conn.Has(protocol.CapCancel) {
		l.conn.Cancel(id)
	}
}

func (l *childLink) written() bool                   { return l.conn.Written() }
func (l *childLink) flush()                          { l.conn.Flush() }
func (l *childLink) closeInput()                     { l.conn.CloseOutput() }
func (l *childLink) memory() int64                   { return l.process.Memory() }
func (l *childLink) signal(sig syscall.Signal) error { return l.process.Signal(sig) }
