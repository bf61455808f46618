package wproto_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

func TestAnErrorMatchesItsOwnTargetsAndNoOthers(t *testing.T) {
	want := map[int][]error{
		42:                          {wproto.ErrFailed},
		protocol.CodeMethodNotFound: {wproto.ErrFailed, wproto.ErrMethodNotFound},
		protocol.CodeInvalidParams:  {wproto.ErrFailed, wproto.ErrInvalidParams},
		protocol.CodeResultTooLarge: {wproto.ErrFailed, wproto.ErrTooLarge},
		protocol.CodeCrashed:        {wproto.ErrCrashed},
		protocol.CodeTimeout:        {wproto.ErrTimeout, context.DeadlineExceeded},
		protocol.CodeCancelled:      {wproto.ErrCancelled, context.Canceled},
		protocol.CodeQueueFull:      {wproto.ErrRejected, wproto.ErrQueueFull},
		protocol.CodeClosed:         {wproto.ErrRejected, wproto.ErrClosed},
		protocol.CodeTooLarge:       {wproto.ErrRejected, wproto.ErrTooLarge},
		protocol.CodeNoWorker:       {wproto.ErrRejected, wproto.ErrNoWorker},
		protocol.CodeUnavailable:    {wproto.ErrRejected},
	}
	for code, own := range want {
		err := fmt.Errorf("wrapped: %w", &wproto.Error{Code: code, Cause: &wproto.Error{Code: protocol.CodeCrashed}})
		for _, target := range slices.Concat(slices.Collect(maps.Values(want))...) {
			assert.Equal(t, slices.Contains(own, target), errors.Is(err, target), "%d against %v", code, target)
		}
		var e *wproto.Error
		require.ErrorAs(t, err, &e)
		assert.Equal(t, code, e.Code)
	}
}

func overTheWire(t *testing.T, outcome wproto.Outcome) wproto.Outcome {
	t.Helper()
	reply := outcome.Reply()
	reply.ID = protocol.IntID(1)
	parsed, fault := protocol.Parse(reply.Append(nil))
	require.Nil(t, fault)
	return wproto.OutcomeOf(parsed)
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
		assert.EqualExportedValues(t, outcome, overTheWire(t, outcome))
		assert.Equal(t, outcome.Reply(), overTheWire(t, outcome).Reply())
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
		e := wproto.OutcomeOf(protocol.Message{Error: &protocol.Error{Code: 1, Message: "m", Data: []byte(data)}}).Error
		assert.Equal(t, data, e.Details.String())
		assert.Equal(t, 1, e.Code)
		assert.Equal(t, "m", e.Message)
	}
}

func TestErrorDataIsPassedOnAsItCame(t *testing.T) {
	for _, data := range []string{`"text"`, `{}`, `{"line":0,"Type":"x"}`, `{"details":"d","after":1.0}`, `{"cause":{"x":1}}`} {
		outcome := wproto.OutcomeOf(protocol.Message{Error: &protocol.Error{Code: 1, Message: "m", Data: []byte(data)}})
		assert.Equal(t, data, string(overTheWire(t, outcome).Reply().Error.Data))
		outcome.Error.Permanent = true
		assert.True(t, overTheWire(t, outcome).Error.Permanent, "a change is not lost")
	}
}
