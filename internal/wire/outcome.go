package wire

import (
	"fmt"
	"reflect"
	"strings"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
)

// Reply returns an outcome as a reply with no id. It is the inverse of [Message.Outcome], and cannot fail.
func Reply(o wproto.Outcome) Message {
	if o.Error == nil {
		return Message{Reply: true, Payload: o.Result}
	}
	return Message{Reply: true, Error: EncodeError(o.Error)}
}

// Outcome returns the outcome that a reply stands for.
func (m *Message) Outcome() wproto.Outcome {
	if m.Error == nil {
		return wproto.Outcome{Result: m.Payload}
	}
	return wproto.Outcome{Error: DecodeError(m.Error)}
}

// EncodeError returns e as the error member of a reply, or nil if e is. Data that came with e stays as it came, unless
// more than the code and the message have been changed since.
func EncodeError(e *wproto.Error) *Error {
	if e == nil {
		return nil
	}
	clean := mended(e, 0)
	encoded := &Error{Code: e.Code, Message: clean.Message, Data: e.Data}
	if len(e.Data) > 0 && reflect.DeepEqual(e, DecodeError(&Error{Code: e.Code, Message: e.Message, Data: e.Data})) {
		return encoded
	}
	clean.Code, clean.Message = 0, ""
	encoded.Data, _ = jsonx.Marshal(clean) // every field has a JSON form, once it is mended
	if string(encoded.Data) == "{}" {
		encoded.Data = nil
	}
	return encoded
}

// DecodeError is the inverse of EncodeError. Data in a form of the worker's own becomes Details.
func DecodeError(encoded *Error) *wproto.Error {
	if encoded == nil {
		return nil
	}
	e, data := &wproto.Error{}, encoded.Data
	if len(data) > 0 {
		err := jsonx.UnmarshalKnown(data, e)
		if err != nil || e.Code != 0 || e.Message != "" {
			*e = wproto.Error{}
			_ = jsonx.Unmarshal(data, e)      // keeps whichever members fit
			_ = e.Details.UnmarshalJSON(data) // valid, as part of a parsed message
		}
	}
	e.Code, e.Message, e.Data = encoded.Code, encoded.Message, data
	return e
}

// mended returns a copy of e whose text is UTF-8 and of bounded size.
func mended(e *wproto.Error, depth int) *wproto.Error {
	const longestText, longestChain = 64 << 10, 16
	c := *e
	for _, s := range []*string{&c.Message, &c.Type, &c.File, &c.Trace, &c.Param, &c.Signal, &c.Stderr} {
		if cut := len(*s) - longestText; cut > 0 {
			*s = fmt.Sprintf("%s… (%d more bytes)", (*s)[:longestText], cut)
		}
		*s = strings.ToValidUTF8(*s, "\uFFFD")
	}
	c.Cause = nil
	if e.Cause != nil && depth < longestChain {
		c.Cause = mended(e.Cause, depth+1)
	}
	return &c
}

// Answer is a worker's reply to one of its host's jobs.
type Answer struct {
	ID      uint64
	Method  string
	Outcome wproto.Outcome
	Retire  bool
}
