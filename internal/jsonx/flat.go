package jsonx

import (
	"bytes"
	"cmp"
	stdjson "encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	quick "github.com/segmentio/encoding/json"
)

// A flat type is made of structs, slices, pointers and scalars, with no method or tag option that changes its JSON.
// Most params and results are flat, and a library that compiles a codec for each type handles them in half the time.
// It has no say in anything else: wherever it fails or might differ, the main library does the work again.

func marshalFlat(v any) ([]byte, bool) {
	scratch := scratches.Get().(*[scratchSize]byte)
	defer scratches.Put(scratch)
	data, err := quick.Append(scratch[:0], v, 0)
	// It writes \ufffd for a byte that is not UTF-8, and null for a nil slice.
	if err != nil || bytes.Contains(data, []byte(`\ufffd`)) || bytes.Contains(data, []byte("null")) {
		return nil, false
	}
	if len(data) <= scratchSize {
		data = bytes.Clone(data)
	}
	return data, true
}

// unmarshalFlat decodes valid JSON.
func unmarshalFlat(data []byte, v any, known bool) bool {
	var flags quick.ParseFlags
	if known {
		flags = quick.DisallowUnknownFields
	}
	if hasLongNumber(data) { // its overflow checks have gaps
		return false
	}
	_, err := quick.Parse(data, v, flags)
	return err == nil
}

const scratchSize = 4 << 10

var scratches = sync.Pool{New: func() any { return new([scratchSize]byte) }}

var simpleTag = regexp.MustCompile(`^\w*(,omitempty)?$`)

// isFlat is given the types that t lies within, since a recursive type can hold a cycle.
func isFlat(t reflect.Type, within []reflect.Type) bool {
	if slices.Contains(within, t) || marshals(reflect.PointerTo(t)) || Unmarshals(t) {
		return false
	}
	if t.Size() == 0 && len(within) > 0 && within[len(within)-1].Kind() != reflect.Pointer {
		return false // the library misjudges the layout of what holds it, and crashes
	}
	switch t.Kind() {
	case reflect.Bool, reflect.String, reflect.Float64, reflect.Int, reflect.Int16, reflect.Int32, reflect.Int64,
		reflect.Uint, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return t != reflect.TypeFor[stdjson.Number]() && t != reflect.TypeFor[time.Duration]()
	case reflect.Pointer, reflect.Slice:
		return t.Elem().Kind() != reflect.Pointer && isFlat(t.Elem(), append(within, t))
	case reflect.Struct:
		names := map[string]bool{}
		for f := range t.Fields() {
			tag := f.Tag.Get("json")
			name, _, _ := strings.Cut(tag, ",")
			name = strings.ToLower(cmp.Or(name, f.Name))
			if !f.IsExported() || f.Anonymous || names[name] || !simpleTag.MatchString(tag) || !simpleTag.MatchString(name) ||
				!isFlat(f.Type, append(within, t)) {
				return false
			}
			names[name] = true
		}
		return true
	}
	return false
}
