package peer

import (
	"cmp"
	"slices"
	"sync"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// Client is the side of a connection that sends jobs.
type Client struct {
	*Writer
	// OnLog takes the log records that no caller wants. job is nil for one that belongs to none.
	OnLog func(job *Labels, r *wproto.Record)
	// OnStall, if it is set, is called when [Client.Stalled] may have changed for a job.
	OnStall func(id uint64)

	plain bool // the other side knows only JSON-RPC
	able  abilities

	mu     sync.Mutex
	lastID uint64
	open   map[uint64]call // sent and not answered
}

// abilities are the capabilities in effect.
type abilities []string

func (a abilities) has(capability string) bool { return slices.Contains(a, capability) }

// Labels say which job a log record belongs to.
type Labels struct {
	Job               *wproto.Driver
	Method, Name, Tag string
}

// LabelsOf returns the labels of a request's job.
func LabelsOf(req *wproto.Request, job *wproto.Driver) *Labels {
	return &Labels{job, req.Method, req.Name, req.Tag}
}

type call struct {
	Labels
	logs   bool
	watch  bool
	credit *credit
}

// ended reports whether the caller has had an outcome ahead of the reply, as after a timeout.
func (c *call) ended() bool {
	_, ended := c.Job.Job().Outcome()
	return ended
}

func (c *Client) lookup(id uint64) (call, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	found, ok := c.open[id]
	return found, ok
}

// Reply is the answer to one job.
type Reply struct {
	ID      uint64
	Outcome wproto.Outcome
	Retire  bool
}

// NotStarted reports whether the job was turned down and can be sent again.
func (r *Reply) NotStarted() bool {
	return r.Outcome.Error != nil && r.Outcome.Error.Code == protocol.CodeNotStarted
}

// NextID returns the id that the next Send will use.
func (c *Client) NextID() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.lastID + 1
}

// Send puts a job into the next Flush and returns its id. The request must have passed [Check].
func (c *Client) Send(req *wproto.Request, job *wproto.Driver) uint64 { return c.send(req, job, 0) }

func (c *Client) send(req *wproto.Request, job *wproto.Driver, parent uint64) uint64 {
	m := Message(req)
	if parent != 0 {
		m.Meta = cmp.Or(m.Meta, &protocol.Meta{})
		m.Meta.Parent = parent
	}
	if c.able.has(protocol.CapStarted) { // a signal must wait for the job's own process
		m.Meta = cmp.Or(m.Meta, &protocol.Meta{})
		m.Meta.Watch = true
	}
	switch {
	case c.plain:
		m.Meta = nil
	case m.Meta != nil && !c.able.has(protocol.CapPool) && (m.Meta.List || !c.able.has(protocol.CapItems)):
		m.Meta.Credit, m.Meta.List = 0, false
	}
	if _, blobs := m.Payload.Parts(); len(blobs) > 0 && !c.able.has(protocol.CapBlobs) {
		m.Payload = m.Payload.Inline()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	m.ID = protocol.IntID(c.lastID)
	if c.open == nil {
		c.open = map[uint64]call{}
	}
	sent := call{Labels: *LabelsOf(req, job), logs: req.Logs, watch: req.Watch}
	if m.Meta != nil && m.Meta.Credit > 0 {
		sent.credit = &credit{client: c, id: c.lastID, left: m.Meta.Credit}
	}
	c.open[c.lastID] = sent
	c.put(&m)
	return c.lastID
}

// Cancel puts rpc.cancel into the next Flush.
func (c *Client) Cancel(id uint64) {
	c.put(notification(protocol.MethodCancel, protocol.Control{ID: protocol.IntID(id)}))
}

func notification(method string, params any) *protocol.Message {
	payload, _ := protocol.Encode(params) // fails only for a number with no JSON form, and is then absent
	return &protocol.Message{Method: method, Payload: payload}
}

// settle matches a reply to its job. It returns false if no job is waiting for it.
func (c *Client) settle(m *protocol.Message) (Reply, bool) {
	id := m.ID.Int()
	c.mu.Lock()
	_, ok := c.open[id]
	delete(c.open, id)
	c.mu.Unlock()
	if !ok {
		return Reply{}, false
	}
	reply := Reply{ID: id, Outcome: wproto.OutcomeOf(*m), Retire: m.Meta != nil && m.Meta.Retire && !c.plain}
	if e := reply.Outcome.Error; c.plain && e != nil && e.Status() != wproto.Failed {
		e.Code = protocol.CodeHandler // its code only happens to be one of ours
	}
	return reply, true
}

// oldest returns the id of the first job that has no answer, and how many have none.
func (c *Client) oldest() (id uint64, open int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for candidate := range c.open {
		if id == 0 || candidate < id {
			id = candidate
		}
	}
	return id, len(c.open)
}
