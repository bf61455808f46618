package jsonx_test

import (
	"encoding/json"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/jsonx"
)

type inner struct{ Inner int }

type habits struct {
	inner
	UserID   int
	Wait     time.Duration
	When     time.Time
	Number   json.Number
	Raw      json.RawMessage
	Bytes    []byte
	Array    [2]byte
	ByID     map[int]string
	Any      any
	Quoted   int       `json:",string"`
	Zero     int       `json:"zero,omitempty"`
	False    bool      `json:",omitempty"`
	Pointer  *struct{} `json:",omitempty"`
	Excluded int       `json:"-"`
}

func TestEncodingMatchesTheStandardLibrary(t *testing.T) {
	for _, v := range []any{
		habits{
			inner: inner{1}, Wait: time.Second, When: time.Unix(1, 5).UTC(), Number: "1.50", Raw: json.RawMessage("[ 1.0,\n{} ]"),
			Bytes: []byte{0xff}, ByID: map[int]string{2: "b", 10: "a"}, Any: json.Number("9007199254740993"), Quoted: 3,
			Pointer: &struct{}{}, Excluded: 1,
		},
		map[string]any{"b": 1e21, "a": nil}, json.Number(""), struct{}{}, uint64(math.MaxUint64), struct{ Raw json.RawMessage }{},
	} {
		want, err := json.Marshal(v)
		require.NoError(t, err)
		got, err := jsonx.Marshal(v)
		require.NoError(t, err)
		assert.Equal(t, string(want), string(got))
	}
}

func TestDecodingMatchesTheStandardLibrary(t *testing.T) {
	for _, data := range []string{
		`{"userid":1,"INNER":2,"unknown":3}`, `{"user_id":1}`, `{"UserID":1,"UserID":2}`, `{"Wait":1000000000}`,
		`{"Number":1.50}`, `{"Number":"12"}`, `{"Raw":{"a": 1.0}}`, `{"Raw":null}`, `{"Bytes":"/w==","Array":[1,2]}`, `{"ByID":{"7":"a"}}`,
		`{"Quoted":"3"}`, `{"Any":[1,{"a":2.5}]}`, `{"When":"2020-01-02T03:04:05Z"}`, `{"UserID":null}`, `null`,
		`{"Any":{"a":1,"a":"last"}}`, `{"Any":1,"Any":"last"}`, `{"Array":[1]}`,
	} {
		var want, got habits
		require.NoError(t, json.Unmarshal([]byte(data), &want))
		assert.NoError(t, jsonx.Unmarshal([]byte(data), &got), data)
		assert.Equal(t, want, got, data)
	}
}

func TestOfDuplicateKeysTheLastCounts(t *testing.T) {
	for _, data := range []string{`{"a":1,"a":"last"}`, `{"a":{"b":1},"a":{"c":2}}`, `{"a":[1,2],"a":[3]}`} {
		var want, got any
		require.NoError(t, json.Unmarshal([]byte(data), &want))
		assert.NoError(t, jsonx.Unmarshal([]byte(data), &got), data)
		assert.Equal(t, want, got, data)
	}
}

func TestWhatHasNoJSONFormIsRefusedWithItsPlace(t *testing.T) {
	for want, v := range map[string]any{
		"at a.1: ":  map[string][]float64{"a": {0, math.Inf(1)}},
		"UTF-8":     []string{"\xff"},
		"chan int":  make(chan int),
		"exported":  struct{ hidden int }{1},
		"as JSON n": json.Number("true"),
	} {
		_, err := jsonx.Marshal(v)
		assert.ErrorContains(t, err, want)
	}
}

func TestPHPsFormsAreAccepted(t *testing.T) {
	type order struct {
		Tags    map[string]int
		Address *inner
		Cents   int
		Sizes   []uint
		Price   float64
	}
	var got order
	require.NoError(t, jsonx.Unmarshal([]byte(`{"Tags":[],"Address":[ ],"Cents":1999.0,"Sizes":[1,2e3],"Price":2.0}`), &got))
	assert.Equal(t, order{Tags: map[string]int{}, Address: &inner{}, Cents: 1999, Sizes: []uint{1, 2000}, Price: 2}, got)

	for data, want := range map[string]string{
		`{"Tags":[1]}`:                 "at Tags: expected map[string]int, got [1]",
		`{"Cents":1.5}`:                "at Cents: expected int, got 1.5",
		`{"Cents":9007199254740993.0}`: "at Cents: expected int, got 9007199254740993.0",
		`{"Sizes":[1,-1.0]}`:           "at Sizes.1: expected uint, got -1",
		`{"Cents":"1"}`:                "at Cents: expected int, got a string",
	} {
		assert.ErrorContains(t, jsonx.Unmarshal([]byte(data), new(order)), want)
	}
}

func TestAnInterfaceNeverRoundsAnInteger(t *testing.T) {
	var got any
	require.NoError(t, jsonx.Unmarshal([]byte(`[9007199254740991,{"a":9007199254740993},-9223372036854775808,1e300]`), &got))
	assert.Equal(t, []any{
		9007199254740991.0, map[string]any{"a": json.Number("9007199254740993")}, json.Number("-9223372036854775808"), 1e300,
	}, got)
	assert.Error(t, jsonx.Unmarshal([]byte(`1e999`), new(any)))
}

func TestUnmarshalKnownRefusesNamesAtAnyDepth(t *testing.T) {
	var got struct{ A inner }
	require.NoError(t, jsonx.UnmarshalKnown([]byte(`{"a":{"inner":2}}`), &got))
	assert.Equal(t, 2, got.A.Inner)
	assert.EqualError(t, jsonx.UnmarshalKnown([]byte(`{"a":{},"b":1}`), &got), "at b: unknown name")
	assert.EqualError(t, jsonx.UnmarshalKnown([]byte(`{"a":{"extra":1},"b":1}`), &got), "at a.extra: unknown name")
}

func TestMembersAndDepthSeeThroughStrings(t *testing.T) {
	data := []byte(` { "a\"" : "\\" , "\u0062":[["]}",{}]],"c":-1.5e3 ,"d":null}`)
	got := map[string]string{}
	for name, raw := range jsonx.Members(data) {
		got[name] = string(raw)
	}
	assert.Equal(t, map[string]string{`a"`: `"\\"`, "b": `[["]}",{}]]`, "c": "-1.5e3", "d": "null"}, got)
	assert.True(t, jsonx.Deeper(data[1:], 3))
	assert.False(t, jsonx.Deeper(data[1:], 4))
	assert.False(t, jsonx.Deeper([]byte(`"[[[[[["`), 1))
	assert.True(t, jsonx.Deeper([]byte(`[[]]`), 1))
}

func TestAFloatRefusesAnIntegerThatItWouldRound(t *testing.T) {
	var v struct{ Prices []float64 }
	require.EqualError(t, jsonx.Unmarshal([]byte(`{"Prices":[1.5,9007199254740993]}`), &v),
		"at Prices.1: a float64 would round the integer 9007199254740993")

	require.NoError(t, jsonx.Unmarshal([]byte(`{"Prices":[9007199254740992,1234567890123456768,1234567890123456800,0.12345678901234567891]}`), &v))
	assert.Equal(t, []float64{1 << 53, 1234567890123456768, 1234567890123456768, 0.12345678901234568}, v.Prices)
}
