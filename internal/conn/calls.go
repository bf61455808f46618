package conn

import (
	"cmp"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// calls is the jobs that have been sent and not answered.
type calls struct {
	lastID atomic.Uint64 // of a worker's; a host chooses its own

	mu   sync.Mutex
	open map[uint64]call
}

type call struct {
	Labels
	logs   bool
	watch  bool
	credit *credit
}

// Labels say which job a log record belongs to.
type Labels struct {
	Job               *runner.Driver
	Method, Name, Tag string
}

func (cs *calls) find(id uint64) (call, bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	found, ok := cs.open[id]
	return found, ok
}

func (cs *calls) remove(id uint64) (call, bool) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	found, ok := cs.open[id]
	delete(cs.open, id)
	return found, ok
}

// oldest returns the id of the first job that has no answer, and how many have none.
func (cs *calls) oldest() (id uint64, open int) {
	cs.mu.Lock()
	defer cs.mu.Unlock()
	for candidate := range cs.open {
		if id == 0 || candidate < id {
			id = candidate
		}
	}
	return id, len(cs.open)
}

// Send puts a job into the next Flush. The request must have passed [wire.CheckRequest]. Its cost does not grow with
// a large payload, and it keeps no reference to req.
func (c *Conn) Send(id uint64, req *wproto.Request, job *runner.Driver) { c.send(id, req, job, 0) }

func (c *Conn) send(id uint64, req *wproto.Request, job *runner.Driver, parent uint64) {
	m := wire.Request(req)
	m.ID = wire.IntID(id)
	if parent != 0 {
		m.Meta = cmp.Or(m.Meta, &wire.Meta{})
		m.Meta.Parent = parent
	}
	if c.Has(protocol.CapStarted) { // a signal must wait for the job's own process
		m.Meta = cmp.Or(m.Meta, &wire.Meta{})
		m.Meta.Watch = true
	}
	toPool := c.host == nil || c.Has(protocol.CapPool)
	switch {
	case c.plain:
		m.Meta = nil
	case m.Meta != nil && !toPool && (m.Meta.List || !c.Has(protocol.CapItems)):
		m.Meta.Credit, m.Meta.List = 0, false
	}
	c.fitBlobs(&m)
	sent := call{Labels: Labels{job, req.Method, req.Name, req.Tag}, logs: req.Logs, watch: req.Watch}
	if m.Meta != nil && m.Meta.Credit > 0 {
		sent.credit = &credit{conn: c, id: id, left: m.Meta.Credit}
	}

	c.calls.mu.Lock()
	if c.calls.open == nil {
		c.calls.open = map[uint64]call{}
	}
	c.calls.open[id] = sent
	c.calls.mu.Unlock()
	c.out.put(&m)
}

// fitBlobs puts a message's blobs in base64, if the other side takes none.
func (c *Conn) fitBlobs(m *wire.Message) {
	if len(m.Blobs()) > 0 && !c.Has(protocol.CapBlobs) {
		m.Payload = wire.Inline(m.Payload)
	}
}

// Cancel puts rpc.cancel into the next Flush.
func (c *Conn) Cancel(id uint64) {
	c.out.put(new(wire.Notification(protocol.MethodCancel, wire.Control{ID: wire.IntID(id)})))
}

var errNoCredit = errors.New("it sent items without credit")

// notified takes a notification about a job that this side has sent. An error is a protocol violation.
func (c *Conn) notified(r *received) error {
	id, u := r.Update()
	call, open := c.calls.find(id.Int())
	switch {
	case u.Kind == wproto.LogUpdate && !open:
		c.log(nil, u.Record)
	case !open:
	case u.Kind == wproto.LogUpdate && (!call.logs || call.Job.Finished()): // as after a timeout
		c.log(new(call.Labels), u.Record)
	case u.Kind == wproto.StartUpdate:
		call.Job.Start(u.PID, time.Now())
		if call.watch {
			call.Job.Push(u, 0, nil)
		}
	case u.Kind == wproto.LogUpdate || u.Kind == wproto.ProgressUpdate:
		call.Job.Push(u, 0, nil)
	case call.credit == nil || !call.credit.spend(r.size):
		return errNoCredit
	default:
		call.Job.Push(u, r.size, call.credit)
	}
	return nil
}

func (c *Conn) log(job *Labels, r *wproto.Record) {
	if c.host != nil {
		c.host.Log(job, r)
	}
}
