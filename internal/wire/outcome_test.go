package wire_test

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

func overTheWire(t *testing.T, outcome wproto.Outcome) wproto.Outcome {
	t.Helper()
	reply := wire.Reply(outcome)
	reply.ID = wire.IntID(1)
	parsed, fault := wire.Parse(reply.Append(nil))
	require.Nil(t, fault)
	return parsed.Outcome()
}

func TestAnOutcomeSurvivesTheWire(t *testing.T) {
	payload, err := protocol.Encode(map[string]int64{"n": math.MaxInt64})
	require.NoError(t, err)
	for _, outcome := range []wproto.Outcome{
		{Result: payload},
		{Error: &wproto.Error{Code: 1, Message: "bare"}},
		{Error: &wproto.Error{Code: protocol.CodeCrashed, PID: 7, ExitCode: new(0), Signal: "SIGKILL", Stderr: "a\nb"}},
		{Error: &wproto.Error{Code: protocol.CodeTimeout, NotStarted: true}},
		{Error: &wproto.Error{
			Code: protocol.CodeHandler, Message: "m", Type: "T", File: "f", Line: 3, Trace: "t", Param: "p", Permanent: true,
			Details: payload, Cause: &wproto.Error{Code: protocol.CodeCrashed, Message: "inner", Cause: &wproto.Error{Message: "root"}},
		}},
	} {
		got := overTheWire(t, outcome)
		if got.Error != nil {
			got.Error.Data = nil
		}
		assert.Equal(t, outcome, got)
		assert.Equal(t, wire.Reply(outcome), wire.Reply(overTheWire(t, outcome)))
	}
}

func TestAnyErrorCanBeSent(t *testing.T) {
	e := &wproto.Error{Code: 1, Message: "bad \xff", Trace: strings.Repeat("é", 40_000)}
	e.Cause = e
	got := overTheWire(t, wproto.Outcome{Error: e}).Error
	assert.Equal(t, "bad \uFFFD", got.Message)
	assert.True(t, strings.HasSuffix(got.Trace, "more bytes)"))
	assert.Equal(t, got.Message, got.Cause.Message)
	assert.Equal(t, "bad \xff", e.Message, "the original is untouched")
}

func TestErrorDataOfAnotherFormBecomesDetails(t *testing.T) {
	for _, data := range []string{`"text"`, `[1]`, `{"order":7}`, `{"line":"seven"}`, `{"code":5,"message":"inner"}`, `{"details":"d","after":3}`} {
		e := wire.DecodeError(&wire.Error{Code: 1, Message: "m", Data: []byte(data)})
		assert.Equal(t, data, e.Details.String())
		assert.Equal(t, 1, e.Code)
		assert.Equal(t, "m", e.Message)
	}
}

func TestErrorDataIsPassedOnAsItCame(t *testing.T) {
	for _, data := range []string{`"text"`, `{}`, `{"line":0,"Type":"x"}`, `{"details":"d","after":1.0}`, `{"cause":{"x":1}}`} {
		outcome := wproto.Outcome{Error: wire.DecodeError(&wire.Error{Code: 1, Message: "m", Data: []byte(data)})}
		assert.Equal(t, data, string(wire.Reply(overTheWire(t, outcome)).Error.Data))
		outcome.Error.Permanent = true
		assert.True(t, overTheWire(t, outcome).Error.Permanent, "a change is not lost")
	}
}
