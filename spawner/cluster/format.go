package cluster

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const (
	formatVersion = 1
	longestID     = 256
	headerRoom    = 1024          // of the server's payload limit, for the headers of a write or a read
	probeKey      = "_.0"         // a record of no job, since no id is encoded in one character
	threadMethod  = "wproto.task" // the PHP SDK's, whose params are serialized code
)

// The states of a record.
const (
	claimed  = "claimed"
	stopping = "stopping" // claimed, and its caller wants it stopped
	released = "released" // it was claimed, and did not start
	dropped  = "dropped"  // an outcome that is kept until a consumer has taken its job off the queue
	finished = "finished"
)

// head is the first line of a stored message. A request or a reply may follow, as on the wire.
type head struct {
	Version int    `json:"version"`
	Digest  string `json:"digest,omitempty"` // of the job's method and params; may be absent

	Client   string `json:"client,omitempty"`   // of a job: who is told of its outcome
	Deadline int64  `json:"deadline,omitempty"` // of a job, in Unix milliseconds
	StartBy  int64  `json:"start_by,omitempty"` // likewise

	State  string `json:"state,omitempty"`  // of a record
	Holder string `json:"holder,omitempty"` // of a claim: unique to one delivery
	Lease  int64  `json:"lease,omitempty"`  // the holder's, in milliseconds
}

func (h head) held() bool  { return h.State == claimed || h.State == stopping }
func (h head) final() bool { return h.State == dropped || h.State == finished }

var errVersion = errors.New("unknown format version")

func (h head) encode(m *wire.Message) []byte {
	h.Version = formatVersion
	data, _ := jsonx.Marshal(h) // numbers and ASCII
	data = append(data, '\n')
	if m == nil {
		return data
	}
	m.ID = wire.IntID(1)
	return m.Store(data)
}

func decodeHead(data []byte) (h head, body []byte, err error) {
	line, body, _ := bytes.Cut(data, []byte("\n"))
	err = jsonx.Unmarshal(line, &h)
	switch {
	case h.Version > formatVersion:
		return head{}, nil, fmt.Errorf("%w %d: this wproto reads version %d", errVersion, h.Version, formatVersion)
	case h.Version < formatVersion:
		return head{}, nil, errors.New("the stored message is not wproto's")
	}
	return h, body, err
}

// encodeOutcome returns a record of the outcome, or of an error if that is too large.
func (q *Queue) encodeOutcome(h head, o wproto.Outcome) []byte {
	data := h.encode(new(wire.Reply(o)))
	e := q.checkSize("result", protocol.CodeResultTooLarge, data)
	if e == nil {
		return data
	}
	return h.encode(new(wire.Reply(shortened(o, e))))
}

// shortened returns what is stored in place of an outcome that does not fit, for the reason e. An error keeps its status.
func shortened(o wproto.Outcome, e *wproto.Error) wproto.Outcome {
	if o.Error != nil {
		e.Code, e.Message = o.Error.Code, fmt.Sprintf("%.100s (the full %s)", o.Error.Message, e.Message)
		e.Permanent, e.NotStarted = o.Error.Permanent, o.Error.NotStarted
	}
	return wproto.Outcome{Error: e}
}

func (q *Queue) checkSize(what string, code int, data []byte) *wproto.Error {
	if size, limit := int64(len(data)+headerRoom), q.nc.MaxPayload(); size > limit {
		return wire.Errorf(code, "%s of %d bytes is over the NATS server's max_payload limit of %d bytes", what, size, limit)
	}
	return nil
}

// keyOf returns the two subject tokens of a try. The id is encoded, so it can hold any text.
func keyOf(id string, attempt int) string {
	return token(id) + "." + strconv.Itoa(max(attempt, 1))
}

func token(id string) string { return base64.RawURLEncoding.EncodeToString([]byte(id)) }

// keyIn returns the key that a subject ends with.
func keyIn(subject string) string {
	return subject[strings.LastIndexByte(subject[:strings.LastIndexByte(subject, '.')], '.')+1:]
}

func attemptIn(subject string) int {
	n, _ := strconv.Atoi(subject[strings.LastIndexByte(subject, '.')+1:]) // 0 is no attempt
	return n
}

// refusal returns why a request cannot go through a queue, or nil. Both sides ask.
func refusal(req *wproto.Request) *wproto.Error {
	var what string
	switch {
	case req.Method == wproto.RunCommand || req.Input != nil:
		what = "run commands"
	case strings.HasPrefix(req.Method, "rpc."):
		what = "take methods that start with rpc."
	case req.Method == threadMethod:
		what = "take the method " + threadMethod + ", which carries serialized code"
	case wire.WantsOutput(req):
		what = "carry a job's output or write it to a file"
	case req.Pool != "":
		what = "reach named pools; use a queue for each"
	default:
		return nil
	}
	return wire.Errorf(protocol.CodeUnavailable, "a queue does not %s", what)
}

func unstarted(code int, message string) wproto.Outcome {
	return wproto.Outcome{Error: &wproto.Error{Code: code, Message: message, NotStarted: true}}
}

func expired() wproto.Outcome {
	return unstarted(protocol.CodeTimeout, "job timed out in the queue")
}
