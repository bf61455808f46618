package conn

import (
	"context"
	"errors"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// ErrUnwanted is Push's error for an update that the other side has no capability for.
var ErrUnwanted = errors.New("the host does not take these updates")

// updateKinds has the capability that each kind of update needs, and whether it spends credit.
var updateKinds = [...]struct {
	capability string
	metered    bool
}{
	wproto.ItemUpdate:     {protocol.CapItems, true},
	wproto.ProgressUpdate: {protocol.CapProgress, false},
	wproto.LogUpdate:      {protocol.CapLog, false},
	wproto.StartUpdate:    {protocol.CapPool, false},
	wproto.StdoutUpdate:   {protocol.CapPool, true},
	wproto.StderrUpdate:   {protocol.CapPool, true},
}

// Push sends an update. Except in a pool, it returns once that is written. An item or output first waits for credit.
// The error is a [*wproto.Error] for an item over a limit, context.Canceled if the job has ended, or [ErrUnwanted].
func (x *Incoming) Push(u wproto.Update) error {
	s, kind := x.server, updateKinds[u.Kind]
	m := wire.Update(x.id, u)
	if !s.has(kind.capability) || x.id.IsZero() || m.Payload.Size() == 0 {
		return ErrUnwanted
	}
	s.conn.fitBlobs(&m)
	if over := m.Check(s.limits); over != nil {
		return over
	}
	put := x.put(&m, kind.metered)
	if !put {
		x.grant(0) // passes the wake-up on to any other sender
		return context.Canceled
	}
	var alive bool
	if s.Pool {
		alive = s.conn.out.keepUp()
	} else {
		alive = s.conn.out.sync() // the handler may crash next
	}
	if !alive && u.Kind == wproto.ItemUpdate {
		return context.Canceled // no one is left to read the rest
	}
	return nil
}

// put adds an update to the next write, unless the job has ended.
func (x *Incoming) put(m *wire.Message, metered bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	for metered && x.credit <= 0 && !x.ended && !x.server.inputEnded.Load() {
		x.mu.Unlock()
		x.server.attend()
		<-x.granted
		x.mu.Lock()
	}
	if x.answered || metered && x.ended {
		return false
	}
	size := x.server.conn.out.put(m)
	if metered {
		x.credit -= size
	}
	return true
}

// grant adds credit, and wakes a Push that waits.
func (x *Incoming) grant(bytes int) {
	const plenty = 1 << 40
	x.mu.Lock()
	x.credit = min(x.credit+min(max(bytes, 0), plenty), plenty)
	x.mu.Unlock()
	select {
	case x.granted <- struct{}{}:
	default:
	}
}

// Stored tells a client that listed the capability that the job no longer depends on this process. It comes before Reply.
func (x *Incoming) Stored() {
	if out := x.server.conn.out; x.server.has(protocol.CapStored) && !x.id.IsZero() {
		out.put(new(wire.Notification(protocol.MethodStored, wire.Control{ID: x.id})))
		out.flush()
	}
}
