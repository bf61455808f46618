package peer

import (
	"errors"
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// creditWindow is how many bytes of a job's items can be on their way to its reader.
const creditWindow = 256 << 10

// mostUnsent is more grants than a worker that keeps to its credit can earn while it reads nothing.
const mostUnsent = 16

// credit is a client's account for one job.
type credit struct {
	client *Client
	id     uint64

	mu       sync.Mutex
	left     int    // as the worker will see it, once it has all that was sent
	consumed int    // and not yet returned
	unsent   int    // grants that were put since the writer last got anywhere
	written  uint64 // its count of writes then
}

// spend reports whether the worker kept to its credit, give or take a window.
func (c *credit) spend(cost int) bool {
	c.mu.Lock()
	before := c.left
	c.left -= cost
	c.mu.Unlock()
	if before > 0 && before <= cost {
		c.client.stalled(c.id)
	}
	return before > -creditWindow
}

// Release implements wproto.Meter. It returns credit by the half window.
func (c *credit) Release(cost int) {
	c.mu.Lock()
	c.consumed += cost
	grant, wasStalled := c.consumed, c.left <= 0
	if grant < creditWindow/2 {
		c.mu.Unlock()
		return
	}
	if written := c.client.writes.Load(); written != c.written {
		c.written, c.unsent = written, 0
	}
	if c.unsent == mostUnsent { // it is spending credit that it has not read, and will soon overdraw
		c.mu.Unlock()
		return
	}
	c.left, c.consumed, c.unsent = c.left+grant, 0, c.unsent+1
	c.mu.Unlock()
	if _, open := c.client.lookup(c.id); !open {
		return
	}
	c.client.put(notification(protocol.MethodCredit, protocol.Control{ID: protocol.IntID(c.id), Bytes: grant}))
	if c.client.Flush(); wasStalled {
		c.client.stalled(c.id)
	}
}

func (c *Client) stalled(id uint64) {
	if c.OnStall != nil {
		c.OnStall(id)
	}
}

// Stalled reports whether a job has used up its credit.
func (c *Client) Stalled(id uint64) bool {
	call, _ := c.lookup(id)
	if call.credit == nil {
		return false
	}
	call.credit.mu.Lock()
	defer call.credit.mu.Unlock()
	return call.credit.left <= 0
}

var errNoCredit = errors.New("it sent items without credit")

// notified takes a notification about a job. size is its length on the wire. An error is a protocol violation.
func (c *Client) notified(m *protocol.Message, size int) error {
	var id protocol.ID
	var u wproto.Update
	switch m.Method {
	case protocol.MethodItem:
		id, u.Item = m.Item()
		u.Kind = wproto.ItemUpdate
	case protocol.MethodOutput:
		var p protocol.OutputParams
		if m.Payload.Decode(&p) == nil {
			id, u = p.ID, wproto.Update{Kind: wproto.StdoutUpdate, Data: p.Data}
		}
		if p.Stream == "stderr" {
			u.Kind = wproto.StderrUpdate
		}
	case protocol.MethodProgress:
		var p protocol.ProgressParams
		if m.Payload.Decode(&p) == nil {
			id, u = p.ID, wproto.Update{Kind: wproto.ProgressUpdate, Progress: &p.Progress}
		}
	case protocol.MethodStarted:
		var p protocol.Control
		if m.Payload.Decode(&p) == nil {
			id, u = p.ID, wproto.Update{Kind: wproto.StartUpdate, PID: p.PID}
		}
	case protocol.MethodLog:
		var p protocol.LogParams
		if m.Payload.Decode(&p) == nil {
			id, u = p.ID, wproto.Update{Kind: wproto.LogUpdate, Record: &p.Record}
		}
	}
	call, open := c.lookup(id.Int())
	switch {
	case u.Kind == wproto.LogUpdate && !open:
		c.OnLog(nil, u.Record)
	case !open:
	case u.Kind == wproto.LogUpdate && (!call.logs || call.ended()):
		c.OnLog(new(call.Labels), u.Record)
	case u.Kind == wproto.StartUpdate:
		call.Job.Start(u.PID, time.Now())
		if call.watch {
			call.Job.Push(u, 0, nil)
		}
	case u.Kind == wproto.LogUpdate || u.Kind == wproto.ProgressUpdate:
		call.Job.Push(u, 0, nil)
	case call.credit == nil || !call.credit.spend(size):
		return errNoCredit
	default:
		call.Job.Push(u, size, call.credit)
	}
	return nil
}

// aboutOwnRequest reports whether a notification concerns a request that its sender made, as opposed to one that it got.
func aboutOwnRequest(method string) bool {
	return method == protocol.MethodCancel || method == protocol.MethodCredit
}
