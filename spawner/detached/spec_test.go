package detached_test

import (
	"reflect"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/detached"
)

// set gives a value other than zero to v, and to all that is in it.
func set(t *testing.T, v reflect.Value) {
	payload, err := protocol.Encode([]any{1, []byte{2}})
	require.NoError(t, err)
	samples := []any{
		payload, hclog.NewNullLogger(), func(spawner.Event) {}, map[string]wproto.Runner{"other": nil}, []string{"x"}, &wproto.Input{},
	}
	for _, sample := range samples {
		if reflect.TypeOf(sample).AssignableTo(v.Type()) {
			v.Set(reflect.ValueOf(sample))
			return
		}
	}
	switch {
	case v.Kind() == reflect.Struct:
		for _, field := range v.Fields() {
			set(t, field)
		}
	case v.Kind() == reflect.String:
		v.SetString("x")
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanUint():
		v.SetUint(2)
	default:
		v.SetInt(2)
	}
}

func TestEveryFieldReachesThePoolOrIsRefused(t *testing.T) {
	var refused []string
	for _, part := range []string{"Request", "Config"} {
		for field := range reflect.ValueOf(detached.Spec{}).FieldByName(part).Type().Fields() {
			of := func(s *detached.Spec) reflect.Value {
				return reflect.ValueOf(s).Elem().FieldByName(part).FieldByIndex(field.Index)
			}
			name, sent := part+"."+field.Name, detached.Spec{}
			set(t, of(&sent))
			received, err := detached.RoundTrip(sent)
			if err != nil {
				assert.EqualError(t, err, "a detached job cannot have "+name)
				refused = append(refused, name)
			} else if payload, ok := of(&sent).Interface().(wproto.Payload); ok {
				assert.Equal(t, payload.String(), of(&received).Interface().(wproto.Payload).String(), name)
			} else {
				assert.Equal(t, of(&sent).Interface(), of(&received).Interface(), name)
			}
		}
	}
	assert.ElementsMatch(t, []string{
		"Request.ID", "Request.Watch", "Request.Stream", "Request.Logs", "Request.Output", "Request.OutputLimit", "Request.OutputFile",
		"Request.Pool", "Request.Input", "Config.Pools", "Config.OnEvent", "Config.Logger",
	}, refused, "the manual lists these")
}

func TestARefusedSpecLeavesNothing(t *testing.T) {
	s, streaming := open(t), shell(t, "true")
	streaming.Request.Stream = true
	_, err := s.Start(t.Context(), streaming)
	require.ErrorContains(t, err, "Request.Stream")
	s.requireEmpty()
}

func TestSettingsHaveTheirEffect(t *testing.T) {
	s := open(t)
	later := spec(t, "context", nil)
	later.Request.Attempt = 4
	assert.Contains(t, s.wait(s.start(later), wproto.Completed).Outcome.Result.String(), `"attempt":4`)

	nested := spec(t, "delegate", []any{wproto.RunCommand, wproto.Command{Args: []string{"true"}}})
	assert.ErrorContains(t, s.wait(s.start(nested), wproto.Failed).Outcome.Err(), "command")
	nested.Config.AllowCommands = true
	s.wait(s.start(nested), wproto.Completed)
}

func TestRetryPolicyKeepsItsMeaning(t *testing.T) {
	for tries, policy := range map[int]wproto.RetryPolicy{3: {}, 1: {On: []wproto.Status{}, Backoff: time.Millisecond}} {
		s, failing := open(t), shell(t, "echo try; exit 1")
		failing.Retry = &policy
		assert.Len(t, testkit.Lines(t, s.wait(s.start(failing), wproto.Failed).Log), tries)
	}
}
