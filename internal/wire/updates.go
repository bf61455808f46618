package wire

import (
	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/protocol"
)

type progressParams struct {
	ID ID `json:"id"`
	protocol.Progress
}

type logParams struct {
	ID ID `json:"id,omitzero"`
	protocol.Record
}

// OutputParams is the params of rpc.output.
type OutputParams struct {
	ID     ID     `json:"id"`
	Stream string `json:"stream"` // stdout or stderr
	Data   []byte `json:"data"`
}

// Update returns the notification for one of a job's updates. It is the inverse of [Message.Update]. The payload is
// absent if u has no JSON form.
func Update(id ID, u wproto.Update) Message {
	switch u.Kind {
	case wproto.ItemUpdate:
		value, blobs := Parts(u.Item)
		data := id.append(append(make([]byte, 0, len(value)+48), `{"id":`...))
		data = append(append(append(data, `,"value":`...), value...), '}')
		return Message{Method: protocol.MethodItem, Payload: payload(data, blobs)}
	case wproto.ProgressUpdate:
		return Notification(protocol.MethodProgress, progressParams{id, *u.Progress})
	case wproto.LogUpdate:
		return Notification(protocol.MethodLog, logParams{id, *u.Record})
	case wproto.StartUpdate:
		return Notification(protocol.MethodStarted, Control{ID: id, PID: u.PID})
	case wproto.StderrUpdate:
		return Notification(protocol.MethodOutput, OutputParams{id, "stderr", u.Data})
	default:
		return Notification(protocol.MethodOutput, OutputParams{id, "stdout", u.Data})
	}
}

// Update returns the update that a notification stands for, and its job's id. Both are zero if it stands for none.
func (m *Message) Update() (ID, wproto.Update) {
	switch m.Method {
	case protocol.MethodItem:
		return m.item()
	case protocol.MethodProgress:
		if p, ok := paramsOf[progressParams](m); ok {
			return p.ID, wproto.Update{Kind: wproto.ProgressUpdate, Progress: &p.Progress}
		}
	case protocol.MethodLog:
		if p, ok := paramsOf[logParams](m); ok {
			return p.ID, wproto.Update{Kind: wproto.LogUpdate, Record: &p.Record}
		}
	case protocol.MethodStarted:
		if p, ok := paramsOf[Control](m); ok {
			return p.ID, wproto.Update{Kind: wproto.StartUpdate, PID: p.PID}
		}
	case protocol.MethodOutput:
		p, ok := paramsOf[OutputParams](m)
		if ok && p.Stream == "stderr" {
			return p.ID, wproto.Update{Kind: wproto.StderrUpdate, Data: p.Data}
		}
		if ok {
			return p.ID, wproto.Update{Kind: wproto.StdoutUpdate, Data: p.Data}
		}
	}
	return ID{}, wproto.Update{}
}

func paramsOf[T any](m *Message) (*T, bool) {
	params := new(T)
	err := m.Payload.Decode(params)
	return params, err == nil
}

// item slices the value out of the params, and decodes nothing.
func (m *Message) item() (id ID, u wproto.Update) {
	data, blobs := Parts(m.Payload)
	if data[0] != '{' {
		return id, u
	}
	u.Kind = wproto.ItemUpdate
	for name, raw := range jsonx.Members(data) {
		switch name {
		case "id":
			_ = id.UnmarshalJSON(raw) // an id that is not one names no job
		case "value":
			u.Item = payload(raw, blobs)
		}
	}
	return id, u
}

// List gathers items into an array. The zero List is empty.
type List struct {
	json     []byte // without the closing bracket
	blobs    []jsonx.Blob
	refs     map[string]bool
	blobSize int
}

// Add appends an item, and returns an error as soon as the list is over a limit.
func (l *List) Add(item protocol.Payload, limits protocol.Limits) *wproto.Error {
	data, blobs := Parts(item)
	l.json = append(append(l.json, ','), data...)
	l.json[0] = '['
	for _, b := range blobs {
		if l.refs == nil {
			l.refs = map[string]bool{}
		}
		if !l.refs[b.Ref] {
			l.refs[b.Ref] = true
			l.blobs = append(l.blobs, b)
			l.blobSize += b.Size
		}
	}
	if len(l.json) <= limits.Line && l.blobSize <= limits.Blob {
		return nil
	}
	reply := Message{Reply: true, Payload: l.Payload()}
	return reply.Check(limits)
}

// Payload returns the array. No Add may follow.
func (l *List) Payload() protocol.Payload {
	if l.json == nil {
		return payload([]byte("[]"), nil)
	}
	return payload(append(l.json, ']'), l.blobs)
}
