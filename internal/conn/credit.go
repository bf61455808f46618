package conn

import (
	"sync"

	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// mostUnsent is more grants than a sender that keeps to its credit can earn while it reads nothing.
const mostUnsent = 16

// credit is the account of how much the other side may send for one of this side's jobs.
type credit struct {
	conn *Conn
	id   uint64

	mu       sync.Mutex
	left     int    // as the other side will see it, once it has all that was sent
	consumed int    // and not yet returned
	unsent   int    // grants that were put since the writer last got anywhere
	written  uint64 // its count of writes then
}

// spend reports whether the other side kept to its credit, give or take a window.
func (c *credit) spend(cost int) bool {
	c.mu.Lock()
	before := c.left
	c.left -= cost
	c.mu.Unlock()
	if before > 0 && before <= cost {
		c.changed()
	}
	return before > -wire.CreditWindow
}

// Release implements job.Meter. It returns credit by the half window.
func (c *credit) Release(cost int) {
	grant, wasStalled := c.earn(cost)
	if grant == 0 {
		return
	}
	if _, open := c.conn.calls.find(c.id); !open {
		return
	}
	c.conn.out.put(new(wire.Notification(protocol.MethodCredit, wire.Control{ID: wire.IntID(c.id), Bytes: grant})))
	c.conn.out.flush()
	if wasStalled {
		c.changed()
	}
}

// earn counts what was consumed, and returns the credit that is to be granted now.
func (c *credit) earn(cost int) (grant int, wasStalled bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.consumed += cost
	if c.consumed < wire.CreditWindow/2 {
		return 0, false
	}
	if written := c.conn.out.writes.Load(); written != c.written {
		c.written, c.unsent = written, 0
	}
	if c.unsent == mostUnsent { // it is spending credit that it has not read, and will soon overdraw
		return 0, false
	}
	grant, wasStalled = c.consumed, c.left <= 0
	c.left += grant
	c.consumed = 0
	c.unsent++
	return grant, wasStalled
}

func (c *credit) changed() {
	if c.conn.host != nil {
		c.conn.host.Stalled(c.id)
	}
}

// Stalled reports whether a job has used up its credit.
func (c *Conn) Stalled(id uint64) bool {
	call, _ := c.calls.find(id)
	if call.credit == nil {
		return false
	}
	call.credit.mu.Lock()
	defer call.credit.mu.Unlock()
	return call.credit.left <= 0
}
