package jsonx

import (
	"encoding/json/v2"
	"flag"
	"fmt"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wproto/wproto/internal/seeded"
)

type flatItem struct {
	SKU string `json:"sku"`
	N   int16  `json:"n,omitempty"`
}

type flatOrder struct {
	ID    int64
	Size  uint32
	Big   uint64
	Rate  float64
	Paid  bool
	Note  *string
	First *flatItem
	Items []flatItem `json:"the_items"`
	Grid  [][]int
}

func TestMain(m *testing.M) {
	if err := flag.Set("rapid.checks", "3000"); err != nil {
		panic(err)
	}
	seeded.Main(m)
}

type chain struct{ Next *chain }

func TestOnlyTypesWithoutSpecialJSONAreFlat(t *testing.T) {
	assert.Equal(t, flat, holds(flatOrder{})&^holdsFloat)
	assert.Equal(t, flat, holds(&flatOrder{})&^holdsFloat)
	for _, v := range []any{
		chain{}, []byte{}, time.Second, time.Time{}, netip.Addr{}, map[string]int{}, []any{}, struct{ flatItem }{},
		struct{ hidden int }{}, struct{ Name, NAME int }{}, struct {
			N int `json:",string"`
		}{},
	} {
		assert.Zero(t, holds(v)&flat, "%T", v)
	}
}

func TestFlatEncodingEqualsTheMainLibrarys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		v := rapid.Make[flatOrder]().Draw(t, "order")
		v.Note, v.First = new(rapid.String().Draw(t, "note")), &flatItem{SKU: string(rapid.SliceOfN(rapid.Byte(), 0, 2).Draw(t, "bytes"))}
		got, err := Marshal(v)
		want, wantErr := json.Marshal(v, habits)
		require.Equal(t, wantErr != nil, err != nil)
		if err == nil {
			var a, b flatOrder
			require.NoError(t, json.Unmarshal(got, &a, habits))
			require.NoError(t, json.Unmarshal(want, &b, habits))
			require.Equal(t, b, a)
		}
	})
}

func TestFlatDecodingEqualsTheMainLibrarys(t *testing.T) {
	names := rapid.SampledFrom([]string{"ID", "id", "Size", "Big", "rate", "Paid", "Note", "First", "the_items", "THE_ITEMS", "theitems", "Grid", "other", `\u0049D`, "ſize"})
	values := rapid.SampledFrom([]string{
		"null", "true", "0", "-0", "-1", "7", "1.0", "1.5", "1e2", "1e999", "4294967296", "9223372036854775808", "18446744073709551616",
		"25000000000000000000", `""`, `"7"`, `"a\n\u00e9\ud83d\ude00é"`, "[]", "{}", "[[1],null,[2,3]]", "[null]", `{"sku":"a"}`, `{"n":2}`, `{"N":32768}`,
		`[{"sku":"a","n":1},{"SKU":"b"}]`, `[{"n":3}]`, `[ { "x" : [ ] } ]`,
	})
	member := rapid.Custom(func(t *rapid.T) string { return fmt.Sprintf(`"%s":%s`, names.Draw(t, "name"), values.Draw(t, "value")) })
	rapid.Check(t, func(t *rapid.T) {
		data := []byte("{" + strings.Join(rapid.SliceOfN(member, 0, 3).Draw(t, "members"), ",") + "}")
		var got, want flatOrder
		if unmarshalFlat(data, &got, false) {
			require.NoError(t, json.Unmarshal(data, &want, habits), "%s", data)
			require.True(t, reflect.DeepEqual(want, got), "%s: %+v, want %+v", data, got, want)
		}
	})
}
