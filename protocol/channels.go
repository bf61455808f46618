package protocol

import (
	"bytes"

	"github.com/wproto/wproto/internal/jsonx"
)

// Progress is how far a job has come.
type Progress struct {
	Done    float64 `json:"done"`
	Total   float64 `json:"total,omitempty"` // 0 if unknown
	Message string  `json:"message,omitempty"`
}

// Record is one of a worker's log records.
type Record struct {
	Level   string  `json:"level"` // trace, debug, info, warn or error
	Message string  `json:"message"`
	Fields  Payload `json:"fields,omitzero"` // an object
}

// ProgressParams is the params of rpc.progress.
type ProgressParams struct {
	ID ID `json:"id"`
	Progress
}

// LogParams is the params of rpc.log.
type LogParams struct {
	ID ID `json:"id,omitzero"`
	Record
}

// OutputParams is the params of rpc.output.
type OutputParams struct {
	ID     ID     `json:"id"`
	Stream string `json:"stream"` // stdout or stderr
	Data   []byte `json:"data"`
}

// NewItem returns the rpc.item message for one of a job's items.
func NewItem(id ID, value Payload) Message {
	data := id.append(append(make([]byte, 0, len(value.json)+48), `{"id":`...))
	data = append(append(append(data, `,"value":`...), value.raw()...), '}')
	return Message{Method: MethodItem, Payload: Payload{data, value.blobs}}
}

// Item returns the job's id and the value of an rpc.item message.
func (m *Message) Item() (id ID, value Payload) {
	if !bytes.HasPrefix(m.Payload.json, []byte("{")) {
		return id, value
	}
	for name, raw := range jsonx.Members(m.Payload.json) {
		switch name {
		case "id":
			_ = id.UnmarshalJSON(raw) // an id that is not one names no job
		case "value":
			value = Payload{raw, m.Payload.blobs}
		}
	}
	return id, value
}

// List gathers items into an array. The zero List is empty.
type List struct {
	items Payload // without the closing bracket
	refs  map[string]bool
	blob  int
}

// Add appends an item, and returns an error as soon as the list is over a limit.
func (l *List) Add(item Payload, limits Limits) *Error {
	l.items.json = append(append(l.items.json, ','), item.raw()...)
	l.items.json[0] = '['
	for _, b := range item.blobs {
		if l.refs == nil {
			l.refs = map[string]bool{}
		}
		if !l.refs[b.Ref] {
			l.refs[b.Ref], l.blob, l.items.blobs = true, l.blob+b.Size, append(l.items.blobs, b)
		}
	}
	if len(l.items.json) <= limits.Line && l.blob <= limits.Blob {
		return nil
	}
	return limits.Check(&Message{Reply: true, Payload: l.Payload()})
}

// Payload returns the array. No Add may follow.
func (l *List) Payload() Payload {
	if l.items.json == nil {
		return Payload{json: []byte("[]")}
	}
	return Payload{append(l.items.json, ']'), l.items.blobs}
}
