package protocol

import (
	"encoding/json"
	"math"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wproto/wproto/internal/seeded"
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
	encode := func(g *rapid.Generator[any]) Payload {
		data, err := json.Marshal(g.Draw(t, "value"))
		require.NoError(t, err)
		return Payload{json: data}
	}
	m.ID = rapid.OneOf(
		rapid.Map(rapid.Uint64Range(1, math.MaxInt64), IntID),
		rapid.SampledFrom([]ID{NullID(), {raw: `"1"`}, {raw: "0"}, {raw: "-5"}, {raw: "18446744073709551615"}}),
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
		m.Error = &Error{Code: rapid.Int().Draw(t, "code"), Message: rapid.String().Draw(t, "message"), Data: encode(containers(2)).json}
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
		require.True(t, json.Valid(line) && IsMessage(line))
		require.NotContains(t, string(line), "\n")
		parsed, fault := Parse(line)
		require.Nil(t, fault)
		clear(line) // Parse keeps no reference to it
		require.Equal(t, m, parsed)
	})
}

// requireBothPathsAgree relies on a leading space to keep a line off the fast path.
func requireBothPathsAgree(t require.TestingT, line []byte) {
	fast, fastFault := Parse(line)
	general, generalFault := Parse(append([]byte(" "), line...))
	require.Equal(t, general, fast, "%q", line)
	require.Equal(t, generalFault == nil, fastFault == nil, "%q", line)
}

func TestTheFastPathAgreesWithTheGeneralOne(t *testing.T) {
	insertions := []string{"", " ", "0", `"`, `\`, "}", ",", "\xff", "\v", `,"id":9`, `,"method":"m"`, `,"meta":{}`, `,"meta":null`, `,"meta":7`}
	rapid.Check(t, func(t *rapid.T) {
		m := messages.Draw(t, "message")
		line := m.Append(nil)
		at := rapid.IntRange(0, len(line)-1).Draw(t, "at")
		for _, insertion := range insertions {
			requireBothPathsAgree(t, slices.Concat(line[:at], []byte(insertion), line[at:]))
			requireBothPathsAgree(t, slices.Concat(line[:at], []byte(insertion), line[at+1:]))
			requireBothPathsAgree(t, slices.Concat(line[:len(line)-1], []byte(insertion+"}")))
		}
	})
}

var faults = []struct {
	line string
	code int
	id   string
}{
	{``, CodeParse, "null"},
	{`{"jsonrpc":"2.0","id":1,"result":}`, CodeParse, "null"},
	{`{"jsonrpc":"2.0","id":01,"result":1}`, CodeParse, "null"},
	{`{"jsonrpc":"2.0","id":1,"result":"` + "\xff" + `"}`, CodeParse, "null"},
	{`{"jsonrpc":"2.0","id":1,"result":"\ud800"}`, CodeParse, "null"},
	{`7`, CodeInvalidRequest, "null"},
	{`{"jsonrpc":"2.0","id":{},"method":"m"}`, CodeInvalidRequest, "null"},
	{`{"jsonrpc":"2.0","method":7}`, CodeInvalidRequest, "null"},
	{`{"jsonrpc":"1.0","method":"m","id":"a"}`, CodeInvalidRequest, `"a"`},
	{`{"jsonrpc":"2.0","id":1,"method":"m","params":7}`, CodeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","meta":7,"method":"m","id":1}`, CodeInvalidRequest, "1"},
	{`{"jsonrpc":"2.0","id":1,"error":null}`, CodeInvalidRequest, "1"},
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
	f.Fuzz(func(t *testing.T, line []byte) {
		requireBothPathsAgree(t, line)
		if m, fault := Parse(line); fault == nil {
			require.True(t, json.Valid(line) && utf8.Valid(line))
			again, fault := Parse(m.Append(nil))
			require.Nil(t, fault)
			require.Equal(t, string(m.Append(nil)), string(again.Append(nil)))
		}
	})
}

func TestTheLineLimitIsExact(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := messages.Draw(t, "message")
		length := len(m.Append(nil))
		require.Nil(t, Limits{Line: length}.OrDefault().Check(&m))
		require.NotNil(t, Limits{Line: length - 1}.OrDefault().Check(&m))
	})
}

func TestAPayloadIsAlwaysOneValidLine(t *testing.T) {
	var p Payload
	require.NoError(t, p.UnmarshalJSON([]byte("{\n \"a\": [1.0,\r\n 2]\n}")))
	assert.Equal(t, `{"a":[1.0,2]}`, p.String())
	for _, bad := range []string{"{", "1 2", "\"\xff\""} {
		assert.Error(t, new(Payload).UnmarshalJSON([]byte(bad)), bad)
		_, err := Encode(json.RawMessage(bad))
		assert.Error(t, err, bad)
	}
}
