package jsonx_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/protocol"
)

type loop *loop

func TestACycleIsAnError(t *testing.T) {
	node, object, list := &tree{}, map[string]any{}, []any{nil}
	node.Next, object["self"], list[0] = node, object, list
	var held any
	held = &held
	var pointer loop
	pointer = &pointer
	for _, v := range []any{node, object, list, held, pointer, struct{ V any }{held}} {
		_, err := protocol.Encode(v)
		require.ErrorContains(t, err, "cycle", "%T", v)
		assert.Less(t, len(err.Error()), 300)
	}
	assert.ErrorContains(t, jsonx.Unmarshal([]byte("1"), &held), "points to itself")
}

func TestAStructBesideAnEmptyOneIsEncoded(t *testing.T) {
	data, err := jsonx.Marshal(struct {
		K struct{}
		N *int
	}{N: new(7)})
	require.NoError(t, err)
	assert.Equal(t, `{"K":{},"N":7}`, string(data))
}

func TestAStructWhoseFieldsWouldAllBeLostIsRefusedWhereverItIs(t *testing.T) {
	type guarded struct {
		sync.Mutex
		n int
	}
	for want, v := range map[string]any{
		"at 1.err: errors.errorString has no exported fields": []any{&locked{}, map[string]any{"err": errors.New("lost")}},
		"at Any: jsonx_test.guarded has no exported fields":   namesLower{Any: &guarded{n: 1}},
		"at 7: errors.errorString has no exported fields":     map[int]error{7: errors.New("lost")},

		"at N: big.Int has no exported fields, and its marshal method needs a pointer to it": struct{ N big.Int }{},
	} {
		_, err := protocol.Encode(v)
		assert.EqualError(t, err, want)
	}
	assert.ErrorContains(t, jsonx.Unmarshal([]byte(`[{"n":1}]`), new([]guarded)), "at 0: jsonx_test.guarded has no exported fields")

	data, err := jsonx.Marshal(&struct {
		N       big.Int
		Unset   error
		Zero    sync.Mutex `json:",omitzero"`
		Skipped sync.Mutex `json:"-"`
	}{})
	require.NoError(t, err)
	assert.Equal(t, `{"N":0,"Unset":null}`, string(data))
}

func TestAnEncodingErrorHasItsPlaceAndCause(t *testing.T) {
	for want, v := range map[string]any{
		"at 0.B: unsupported value: NaN":                  []struct{ A, B float64 }{{B: math.NaN()}},
		"at a.0: chan int has no JSON form":               map[string][]chan int{"a": {nil}},
		"at 1.1: refused":                                 []any{&locked{}, []refusing{{}, {true}}},
		"at 0: the json.Marshaler holds a nil *time.Time": []json.Marshaler{(*time.Time)(nil)},
		"at Items.1: invalid UTF-8":                       lockedByPointer{Items: []string{"", "\xff"}},
		"at a: invalid UTF-8":                             map[string]namedMap{"a": {"b": 1, "\xff": 2}},
	} {
		_, err := protocol.Encode(v)
		assert.EqualError(t, err, want)
	}
	_, err := protocol.Encode(refusing{true})
	assert.ErrorIs(t, err, errRefused)
}

func TestADecodingErrorHasItsPlaceAndCause(t *testing.T) {
	type target struct {
		sync.Mutex
		Own    []refusing
		ByID   map[int]*Base
		Quoted int `json:"a.b,string"`
		When   time.Time
		Data   []byte
	}
	for data, want := range map[string]string{
		`{"Own":[0,1]}`:             "at Own.1: refused",
		`{"ByID":{"7":{"A":true}}}`: "at ByID.7.A: expected int, got true",
		`{"ByID":{"x":null}}`:       "at ByID.x: the key is not a valid int",
		`{"a.b":7}`:                 "at a.b: expected int in a string, got 7",
		`{"When":"noon"}`:           `at When: parsing time "noon"`,
		`{"Data":"!"}`:              "at Data: expected []uint8, got a string: illegal base64",
	} {
		assert.ErrorContains(t, jsonx.Unmarshal([]byte(data), new(target)), want)
	}
	assert.ErrorIs(t, jsonx.Unmarshal([]byte(`{"Own":[1]}`), new(target)), errRefused)
	for _, notATarget := range []any{nil, 1, (*int)(nil)} {
		assert.ErrorContains(t, jsonx.Unmarshal([]byte("1"), notATarget), "must be a pointer")
	}
}

func TestPHPsFormsReachEveryKindOfTarget(t *testing.T) {
	var behind Base
	got := namesLower{Any: &behind}
	require.NoError(t, jsonx.Unmarshal([]byte(`{"low":{"A":-2.50e1,"L":0.0,"M":[]},"Any":{"A":3.0}}`), &got))
	assert.Equal(t, lower{A: -25, M: map[string]int{}}, got.lower)
	assert.Equal(t, 3, behind.A)

	for _, fraction := range []string{"1.0000000000000000001", "1e-400", "4503599627370497.5"} {
		assert.ErrorContains(t, jsonx.Unmarshal([]byte(fraction), new(int64)), "expected int64")
	}
}

type draining struct{ left *int }

func (d draining) MarshalJSON() ([]byte, error) {
	n := *d.left
	*d.left = 0
	return json.Marshal(n)
}

func TestAMarshalMethodIsCalledOnce(t *testing.T) {
	payload, err := protocol.Encode([]any{draining{new(7)}, &locked{}})
	require.NoError(t, err)
	assert.Equal(t, `[7,{"N":0}]`, payload.String())
}

type appending struct{ N int }

func (appending) AppendText(dst []byte) ([]byte, error) { return append(dst, "text"...), nil }

func TestWhatVersion2OfTheStandardLibraryAddsTakesEffect(t *testing.T) {
	data, err := jsonx.Marshal(struct {
		Price int            `json:"€"`
		Rest  map[string]int `json:",embed"`
		Text  appending
		Keys  map[float64]int
	}{Rest: map[string]int{"more": 1}, Keys: map[float64]int{1.5: 2}})
	require.NoError(t, err)
	assert.JSONEq(t, `{"€":0,"more":1,"Text":"text","Keys":{"1.5":2}}`, string(data))

	_, err = jsonx.Marshal(struct {
		When time.Time `json:",format:unix"`
	}{})
	assert.ErrorContains(t, err, "`format` tag option")
}
