package spawner_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
)

func TestValuesComeBackUnchanged(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		for _, value := range []string{
			`null`, `false`, `0`, `""`, `{}`, `[]`, `{"0":"a"}`, `1.0`, `9223372036854775807`, `-9223372036854775808`,
			`9007199254740993`, `[{},[],{"":null}]`, `"é😀\n\u0000"`,
		} {
			assert.Equal(t, value, echo(t, pool, value))
		}
		assert.Equal(t, "a\u2028b\u0085", testkit.Call[string](t, pool, "echo", "a\u2028b\u0085"))
	})
}

// VAL-5
func TestTheHostKeepsTheSpellingOfValues(t *testing.T) {
	const value = `{"b":1.50,"a":1E400,"a":123456789012345678901234567890,"\u00e9":"\/<>"}`
	pool, _ := openOne(t, testkit.Go(t, 1))
	assert.Equal(t, value, echo(t, pool, value))
}

func TestAnEmptyPHPArrayDecodesIntoAMapOrAStruct(t *testing.T) {
	pool, _ := openOne(t, app())
	assert.Equal(t, map[string]int{}, testkit.Call[map[string]int](t, pool, "empty"))
	assert.Zero(t, testkit.Call[struct{ A int }](t, pool, "empty"))
}

func TestAFailedJobGivesItsCauseAndSparesTheWorker(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		pid := testkit.Call[int](t, pool, "pid")
		for _, c := range []struct {
			method  string
			params  []any
			code    int
			message string
		}{
			{"unencodable", []any{"nan"}, protocol.CodeUnencodable, "NaN"},
			{"unencodable", []any{"utf8"}, protocol.CodeUnencodable, "UTF-8"},
			{"unencodable", []any{"error"}, protocol.CodeHandler, "bad byte \uFFFD"},
			{"absent", nil, protocol.CodeMethodNotFound, "absent"},
			{"subtract", []any{1}, protocol.CodeInvalidParams, "subtrahend"},
			{"subtract", []any{"one", 1}, protocol.CodeInvalidParams, "minuend"},
			{"fail", []any{"own code", 42}, 42, "own code"},
			{"fail", []any{"not a crash", protocol.CodeCrashed}, protocol.CodeHandler, "not a crash"},
		} {
			e := testkit.Failure(t, testkit.Submit(t, pool, c.method, c.params...), wproto.Failed)
			assert.Equal(t, c.code, e.Code, c)
			assert.Contains(t, e.Message, c.message)
		}
		e := testkit.Failure(t, testkit.Submit(t, pool, "fail", "no", 0, true), wproto.Failed)
		assert.True(t, e.Permanent)
		assert.NotEmpty(t, e.Type)
		require.NotNil(t, e.Cause)
		assert.Equal(t, "root cause", e.Cause.Message)
		assert.Equal(t, pid, testkit.Call[int](t, pool, "pid"))
	})
}

func TestAHandlerSeesItsJobsContext(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		pool, _ := openOne(t, command)
		ctx, cancel := context.WithTimeout(testkit.Context(t), time.Hour)
		defer cancel()
		seen, err := wproto.Call[map[string]any](ctx, pool, "context", nil, wproto.WithLabels("n", "t"), wproto.WithTraceparent("p"))
		require.NoError(t, err)
		assert.InDelta(t, time.Hour.Milliseconds(), seen["timeout"], float64(testkit.Patience.Milliseconds()))
		delete(seen, "timeout")
		assert.Equal(t, map[string]any{"attempt": 1.0, "name": "n", "tag": "t", "traceparent": "p"}, seen)
	})
}

func TestAJobReportsItsProcessAndTimes(t *testing.T) {
	pool, _ := openOne(t, testkit.PHP(t))
	first, second := testkit.Submit(t, pool, "pid"), testkit.Submit(t, pool, "pid")
	assert.Equal(t, testkit.Result[int](t, second), second.PID())
	assert.NotEqual(t, first.ID(), second.ID())
	times := second.Times()
	assert.WithinRange(t, times.Started, times.Submitted, times.Finished)
}
