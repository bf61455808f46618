package jsonx_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// maker makes random types, values and JSON. Two with the same seed make equal values that share nothing.
type maker struct {
	*rand.Rand
	plain bool // it keeps near the types that the fast library takes
	whole bool // no slice or map is nil
}

func newMaker(seed uint64) *maker {
	return &maker{Rand: rand.New(rand.NewPCG(seed, 0)), plain: seed%3 == 0}
}

// drawMaker mixes several numbers, since rapid favours small ones and would repeat a seed.
func drawMaker(t *rapid.T) *maker {
	var seed uint64
	for _, n := range rapid.SliceOfN(rapid.Uint64(), 4, 4).Draw(t, "seed") {
		seed = seed*1_000_003 + n
	}
	return newMaker(seed)
}

func pick[T any](m *maker, from ...T) T { return from[m.IntN(len(from))] }

func (m *maker) typ(depth int) reflect.Type {
	switch choice := m.IntN(10); {
	case (depth == 0 || choice == 0) && (m.plain || m.IntN(3) == 0):
		return pick(m, scalars...)
	case depth == 0 || choice == 0:
		return pick(m, leaves...)
	case choice <= 2:
		return reflect.PointerTo(m.typ(depth - 1))
	case choice <= 4:
		return reflect.SliceOf(m.typ(depth - 1))
	case choice == 5 && !m.plain:
		return reflect.MapOf(pick(m, keys...), m.typ(depth-1))
	case choice == 6 && !m.plain:
		return reflect.ArrayOf(m.IntN(3), m.typ(depth-1))
	}
	return m.structType(depth)
}

func (m *maker) structType(depth int) reflect.Type {
	var fields []reflect.StructField
	names, tags := []string{"A", "B", "Ab", "AB", "K"}, oddTags
	if m.plain {
		tags = plainTags
	}
	for _, i := range m.Perm(len(names))[:1+m.IntN(3)] {
		f := reflect.StructField{Name: names[i], Type: m.typ(m.IntN(depth))}
		if tag := pick(m, tags...); tag != "" {
			f.Tag = reflect.StructTag(fmt.Sprintf("json:%q", tag))
		}
		fields = append(fields, f)
	}
	if !m.plain && m.IntN(4) == 0 {
		t := pick(m, embeddable...)
		name := t.String()[strings.Index(t.String(), ".")+1:]
		tag := pick[reflect.StructTag](m, "", "", `json:"a"`, `json:",omitempty"`)
		fields = slices.Insert(fields, m.IntN(len(fields)+1), reflect.StructField{Name: name, Type: t, Tag: tag, Anonymous: true})
	}
	if !m.plain && m.IntN(6) == 0 {
		fields = append(fields, reflect.StructField{Name: "hidden", PkgPath: "jsonx", Type: reflect.TypeFor[int](), Tag: `json:"a"`})
	}
	return reflect.StructOf(fields)
}

func (m *maker) value(t reflect.Type, depth int) reflect.Value {
	v := reflect.New(t).Elem()
	m.fill(v, depth)
	return v
}

func (m *maker) fill(v reflect.Value, depth int) {
	if v.CanSet() && m.fillKnown(v) {
		return
	}
	size := m.IntN(3) * min(max(depth, 0), 1)
	leaveNil := size == 0 && m.IntN(2) == 0 && !m.whole
	switch t := v.Type(); {
	case v.Kind() == reflect.Struct:
		for f, member := range v.Fields() {
			if f.IsExported() || f.Anonymous {
				m.fill(member, depth-1)
			}
		}
	case !v.CanSet():
	case v.CanInt():
		v.SetInt(pick[int64](m, 0, 1, -7, 1<<53+1, math.MinInt64, math.MaxInt64))
	case v.CanUint():
		v.SetUint(pick[uint64](m, 0, 1, 200, math.MaxUint64))
	case v.CanFloat():
		v.SetFloat(pick(m, 0, 1, -2.5, 0.1, 1e21, 1e-7, 123456789, math.Copysign(0, -1), 1e300))
	case v.Kind() == reflect.Bool:
		v.SetBool(size == 1)
	case v.Kind() == reflect.String:
		v.SetString(pick(m, "", "a", "7", "null", "<é\u2028😀>", "\"\\\n\x00\x7f\b", "\ufffd"))
	case v.Kind() == reflect.Array:
		for i := range v.Len() {
			m.fill(v.Index(i), depth-1)
		}
	case v.Kind() == reflect.Pointer && size > 0:
		v.Set(m.value(t.Elem(), depth-1).Addr())
	case v.Kind() == reflect.Interface && size > 0:
		held := m.value(m.typ(m.IntN(2)), depth-1)
		if t.NumMethod() == 0 {
			v.Set(held)
		} else {
			v.Set(reflect.ValueOf(&valueJSON{size}))
		}
	case v.Kind() == reflect.Slice && !leaveNil:
		v.Set(reflect.MakeSlice(t, size, size))
		for i := range size {
			m.fill(v.Index(i), depth-1)
		}
	case v.Kind() == reflect.Map && !leaveNil:
		v.Set(reflect.MakeMap(t))
		for range size {
			v.SetMapIndex(m.value(t.Key(), 1), m.value(t.Elem(), depth-1))
		}
	}
}

// fillKnown fills the types that not every value is valid for.
func (m *maker) fillKnown(v reflect.Value) bool {
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = pick(m, time.Time{}, time.Unix(1e9, 5).UTC(), time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC), time.Unix(7, 0).UTC())
	case *netip.Addr:
		*p = pick(m, netip.Addr{}, netip.IPv6Loopback())
	case *json.Number:
		*p = pick[json.Number](m, "", "1.50", "-3", "9007199254740993", "1e999", "x")
	case *json.RawMessage:
		*p = pick(m, nil, json.RawMessage("[ 1.0,\n{} ]"), json.RawMessage(`"\u0041"`), json.RawMessage("7"), json.RawMessage("{"))
	default:
		return false
	}
	return true
}

// standard is json.Marshal without its optional escapes, which the option "string" would make part of the value.
func standard(v any) ([]byte, error) {
	var out bytes.Buffer
	enc := json.NewEncoder(&out)
	enc.SetEscapeHTML(false)
	err := enc.Encode(v)
	return bytes.ReplaceAll(out.Bytes(), []byte(`\\u2028`), []byte("\u2028")), err
}

// parse returns data as a tree that keeps each number's text.
func parse(t require.TestingT, data []byte) (tree any) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	require.NoError(t, dec.Decode(&tree), "%s", data)
	return tree
}

// tokens returns data's names and values in their order.
func tokens(data []byte) (all []json.Token) {
	dec := json.NewDecoder(bytes.NewReader(data))
	dec.UseNumber()
	for {
		token, err := dec.Token()
		if err != nil {
			return all
		}
		all = append(all, token)
	}
}

// emptied returns want with an empty value for each null that got has one for.
func emptied(want, got any) any {
	switch want := want.(type) {
	case nil:
		if got != nil && slices.Contains([]string{"[]", "map[]", ""}, fmt.Sprint(got)) {
			return got
		}
	case []any:
		got, _ := got.([]any)
		for i := range min(len(want), len(got)) {
			want[i] = emptied(want[i], got[i])
		}
	case map[string]any:
		got, _ := got.(map[string]any)
		for name := range want {
			want[name] = emptied(want[name], got[name])
		}
	}
	return want
}

func TestAnyTypeEncodesAsInTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMaker(t)
		typ := m.typ(m.IntN(4))
		for range 4 {
			m.whole = m.IntN(2) == 0
			value := m.value(typ, 5)
			v := pick(m, value, value.Addr()).Interface()
			want, wantErr := standard(v)
			got, err := protocol.Encode(v)
			inline, inlineErr := jsonx.Marshal(v)
			about := fmt.Sprintf("%T\nwant %s %v\ngot  %s %v", v, want, wantErr, got, err)
			require.Equal(t, wantErr != nil, err != nil, about)
			require.Equal(t, wantErr != nil, inlineErr != nil, about)
			if err != nil {
				continue
			}
			require.Equal(t, string(inline), got.String(), about)
			require.Equal(t, emptied(parse(t, want), parse(t, inline)), parse(t, inline), about)
			if m.whole {
				require.Equal(t, tokens(want), tokens(inline), about)
			}
		}
	})
}

// strays are values for where they may not belong. PHP's forms and integers past 2^53 have tests of their own.
var strays = []string{
	"null", "null", "true", "0", "-0", "-1", "7", "300", "1.5", "1e999", "4294967296", `""`, `"7"`, `"true"`, `"null"`, `"\"a\""`, `"t3"`,
	`"AQID"`, `"AQ\nID"`, `"a\u00e9\ud83d\ude00"`, `"2020-01-02T03:04:05Z"`, "{}", "[null]", "[1,2,3,4]", `{"a":1}`, `{"7":null}`, `{"A":{"b":[2]}}`,
}

// garble writes a tree with some values replaced, and some names changed, repeated or left out.
func (m *maker) garble(tree any, odds int) string {
	if m.IntN(odds) == 0 {
		return pick(m, strays...)
	}
	var parts []string
	switch tree := tree.(type) {
	case []any:
		for _, element := range tree {
			parts = append(parts, m.garble(element, odds))
		}
		return "[" + strings.Join(parts, ",") + "]"
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(tree)) {
			for range pick(m, 1, 1, 1, 1, 0, 2) {
				written := name
				if m.IntN(odds) == 0 {
					written = pick(m, strings.ToUpper(name), strings.ToLower(name), name+"_", "\u212a")
				}
				parts = append(parts, string(jsonx.AppendString(nil, written))+":"+m.garble(tree[name], odds))
			}
		}
		return "{" + strings.Join(parts, ",") + "}"
	case json.Number:
		if len(tree) > 15 && !m.plain {
			return "12"
		}
	}
	data, _ := json.Marshal(tree)
	return string(data)
}

// excused reports whether the two may disagree. We take PHP's []. And with the option "string", the standard library
// cannot read what it wrote for a type with text methods, and takes any text as a json.Number.
func excused(data []byte, theirs, ours error) bool {
	says := func(err error, text string) bool { return strings.Contains(fmt.Sprint(err), text) }
	return says(theirs, "cannot unmarshal array") && bytes.Contains(data, []byte("[]")) ||
		says(theirs, "invalid use of ,string") && says(theirs, "valueText") ||
		theirs == nil && (says(ours, `Atoi: parsing "null"`) || says(ours, "json.Number in a string"))
}

func TestAnyTypeDecodesAsInTheStandardLibrary(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMaker(t)
		typ := m.typ(m.IntN(4))
		for range 4 {
			sample, err := json.Marshal(m.value(typ, 5).Addr().Interface())
			if err != nil {
				sample = []byte(pick(m, strays...))
			}
			data := []byte(m.garble(parse(t, sample), pick(m, 4, 12, 1000)))
			want, got := reflect.New(typ), reflect.New(typ)
			if seed := m.Uint64(); seed%4 == 0 { // decoding merges into what is there
				want, got = newMaker(seed).value(typ, 5).Addr(), newMaker(seed).value(typ, 5).Addr()
			}
			dec, mode := json.NewDecoder(bytes.NewReader(data)), pick(m, 0, jsonx.Known)
			if mode == jsonx.Known {
				dec.DisallowUnknownFields()
			}
			wantErr := dec.Decode(want.Interface())
			err = jsonx.UnmarshalBlobs(data, nil, got.Interface(), mode)
			about := fmt.Sprintf("%v\n%s\nmode %d, want %v, got %v", typ, data, mode, wantErr, err)
			if excused(data, wantErr, err) {
				continue
			}
			require.Equal(t, wantErr != nil, err != nil, about)
			if err == nil {
				require.Equal(t, want.Interface(), got.Interface(), about)
			} else if !strings.Contains(err.Error(), "cannot set embedded pointer") {
				require.NotRegexp(t, "^json: unknown field|Go struct field", err.Error(), "it has no place: "+about)
			}
		}
	})
}

func TestFieldsAreTheMembersThatTheStandardLibraryWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMaker(t)
		typ := pick(m, m.structType(1), pick(m, leaves...))
		if typ.Kind() != reflect.Struct || reflect.PointerTo(typ).Implements(reflect.TypeFor[json.Marshaler]()) {
			return
		}
		data, err := json.Marshal(m.value(typ, 5).Interface())
		if err != nil || data[0] != '{' {
			return
		}
		rest := jsonx.Fields(typ)
		for name := range jsonx.Members(data) {
			i := slices.IndexFunc(rest, func(f jsonx.Field) bool { return f.Name == name })
			require.GreaterOrEqual(t, i, 0, "%v: %s", typ, data)
			rest = rest[i+1:]
		}
	})
}

func TestBlobsDecodeAsTheirBase64Would(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMaker(t)
		holder := func(typ, blob reflect.Type) reflect.Type {
			return reflect.StructOf([]reflect.StructField{{Name: "V", Type: typ}, {Name: "Blob", Type: blob}, {Name: "Bytes", Type: reflect.TypeFor[[]byte]()}})
		}
		typ := m.typ(m.IntN(3))
		payload, err := protocol.Encode(m.value(holder(typ, reflect.TypeFor[[]byte]()), 5).Addr().Interface())
		if err != nil {
			return
		}
		target := holder(typ, pick(m, reflect.TypeFor[[]byte](), reflect.TypeFor[namedBytes](), reflect.TypeFor[string](), reflect.TypeFor[any]()))
		want, got := reflect.New(target).Interface(), reflect.New(target).Interface()
		wantErr, err := wire.Inline(payload).Decode(want), payload.Decode(got)
		require.Equal(t, wantErr != nil, err != nil, "%v\n%s\nwant %v, got %v", target, payload, wantErr, err)
		if err == nil {
			require.Equal(t, want, got, "%s", payload)
		}
	})
}
