package wire

import (
	"encoding/json"
	"encoding/json/jsontext"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/seeded"
	"github.com/wproto/wproto/protocol"
)

func TestMain(m *testing.M) { seeded.Main(m) }

func values(depth int) *rapid.Generator[any] {
	leaves := rapid.OneOf(rapid.Just[any](nil), rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.String().AsAny(),
		rapid.Float64Range(-1e30, 1e30).AsAny(), rapid.StringOf(rapid.RuneFrom([]rune(`"\{}[],: `+"\n"))).AsAny())
	if depth == 0 {
		return leaves
	}
	return rapid.OneOf(leaves, containers(depth))
}

func containers(depth int) *rapid.Generator[any] {
	inner := values(depth - 1)
	return rapid.OneOf(rapid.SliceOfN(inner, 0, 3).AsAny(), rapid.MapOfN(rapid.String(), inner, 0, 3).AsAny())
}

var messages = rapid.Custom(func(t *rapid.T) (m Message) {
	encode := func(g *rapid.Generator[any]) protocol.Payload {
		data, err := json.Marshal(g.Draw(t, "value"))
		require.NoError(t, err)
		return payload(data, nil)
	}
	m.ID = rapid.OneOf(
		rapid.Map(rapid.Uint64Range(1, math.MaxInt64), IntID),
		rapid.SampledFrom([]ID{NullID(), {raw: `"1"`}, {raw: "0"}, {raw: "-5"}, {raw: "18446744073709551616"}}),
	).Draw(t, "id")
	switch rapid.IntRange(0, 3).Draw(t, "kind") {
	case 0:
		m.Method, m.Payload = rapid.OneOf(rapid.Just("add"), rapid.String()).Draw(t, "method"), encode(containers(3))
	case 1:
		m.Reply, m.Payload = true, encode(values(3))
	case 2:
		m.ID, m.Method = ID{}, rapid.String().Draw(t, "method")
	case 3:
		m.Reply = true
		m.Error = &Error{Code: rapid.Int().Draw(t, "code"), Message: rapid.String().Draw(t, "message"), Data: encode(containers(2)).JSON()}
	}
	if rapid.IntRange(0, 3).Draw(t, "meta") == 3 {
		m.Meta = new(rapid.Make[Meta]().Draw(t, "members"))
	}
	return m
})

func TestAMessageSurvivesTheWire(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := messages.Draw(t, "message")
		line := m.Append(nil)
		require.True(t, json.Valid(line) && frame.IsMessage(line))
		require.NotContains(t, string(line), "\n")
		parsed, fault := Parse(line)
		require.Nil(t, fault)
		clear(line) // Parse keeps no reference to it
		require.Equal(t, m, parsed)
	})
}

// requireRightVerdict holds Parse to another parser's opinion of what is JSON, and to its own encoder.
func requireRightVerdict(t require.TestingT, line []byte) {
	m, fault := Parse(line)
	isJSON := jsontext.Value(line).IsValid(jsontext.AllowDuplicateNames(true))
	require.Equal(t, isJSON, fault == nil || fault.Code != protocol.CodeParse, "%q", line)
	if fault == nil {
		again, fault := Parse(m.Append(nil))
		require.Nil(t, fault)
		require.Equal(t, string(m.Append(nil)), string(again.Append(nil)))
	}
}

func TestADamagedLineIsAParseErrorOnlyIfItIsNotJSON(t *testing.T) {
	insertions := []string{"", " ", "0", `"`, `\`, "}", ",", "\xff", "\v", `,"id":9`, `,"method":"m"`, `,"meta":{}`, `,"meta":null`, `,"meta":7`}
	rapid.Check(t, func(t *rapid.T) {
		m := messages.Draw(t, "message")
		line := m.Append(nil)
		at := rapid.IntRange(0, len(line)-1).Draw(t, "at")
		for _, insertion := range insertions {
			requireRightVerdict(t, slices.Concat(line[:at], []byte(insertion), line[at:]))
			requireRightVerdict(t, slices.Concat(line[:at], []byte(insertion), line[at+1:]))
			requireRightVerdict(t, slices.Concat(line[:len(line)-1], []byte(insertion+"}")))
		}
	})
}

var faults = []struct {
	line string
	code int
	id   string
}{
	{``, protocol.CodeParse, "null"},
	{`{"jsonrpc":"2.0","id":1,"result":}`, protocol.CodeParse, "null"},
	{`{"jsonrpc":"2.0","id":01,"result":1}`, protocol.CodeParse, "null"},
	{`{"jsonrpc":"2.0","id":1,"result":"` + "\xff" + `"}`, protocol.CodeParse, "null"},
	{`{"jsonrpc":"2.0","id":1,"result":"\ud800"}`, protocol.CodeParse, "null"},
	{`7`, protocol.CodeInvalidRequest, "null"},
	{`{"jsonrpc":"2.0","id":{},"method":"m"}`, protocol.CodeInvalidRequest, "null"},
	{`{"jsonrpc":"2.0","method":7}`, protocol.CodeInvalidRequest, "null"},
	{`{"jsonrpc":"1.0","method":"m","id":"a"}`, protocol.CodeInvalidRequest, `"a"`},
	{`{"jsonrpc":"2.0","id":1,"method":"m","params":7}`, protocol.CodeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","meta":7,"method":"m","id":1}`, protocol.CodeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":1,"error":null}`, protocol.CodeInvalidRequest, "1"},
}

func TestAFaultHasItsCodeAndItsID(t *testing.T) {
	for _, c := range faults {
		m, fault := Parse([]byte(c.line))
		require.NotNil(t, fault, c.line)
		assert.Equal(t, c.code, fault.Code, c.line)
		assert.Equal(t, c.id, m.ID.String(), c.line)
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range faults {
		f.Add([]byte(c.line))
	}
	f.Add([]byte(`{"jsonrpc":"2.0","id":1,"method":"m","params":{"a":[1.0,"\""]}}`))
	f.Add([]byte(`{ "error" : {"code":1,"message":"m","data":[ ]}, "id":"a", "jsonrpc":"2.0", "meta":{"retire":true} }`))
	f.Fuzz(func(t *testing.T, line []byte) { requireRightVerdict(t, line) })
}

func TestTheLineLimitIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := messages.Draw(t, "message")
		length := len(m.Append(nil))
		require.Nil(t, m.Check(protocol.Limits{Line: length}.OrDefault()))
		require.NotNil(t, m.Check(protocol.Limits{Line: length - 1}.OrDefault()))
	})
}
