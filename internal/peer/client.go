package peer

import (
	"sync"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// Client is the side of a connection that sends jobs.
type Client struct {
	*Writer
	plain bool // the other side knows only JSON-RPC

	mu     sync.Mutex
	lastID uint64
	open   map[uint64]*wproto.Driver // sent and not answered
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
func (c *Client) Send(req *wproto.Request, job *wproto.Driver) uint64 {
	m := message(req)
	if c.plain {
		m.Meta = nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	m.ID = protocol.IntID(c.lastID)
	if c.open == nil {
		c.open = map[uint64]*wproto.Driver{}
	}
	c.open[c.lastID] = job
	c.put(&m)
	return c.lastID
}

// Cancel puts rpc.cancel into the next Flush.
func (c *Client) Cancel(id uint64) {
	c.put(notification(protocol.MethodCancel, protocol.Control{ID: protocol.IntID(id)}))
}

func notification(method string, params any) *protocol.Message {
	payload, _ := protocol.Encode(params) // the protocol's own types always encode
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
