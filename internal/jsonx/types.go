package jsonx

import (
	"encoding"
	"encoding/json/v2"
	"reflect"
	"slices"
	"sync"
)

// content says which of the kinds that need special handling a Go type can hold.
type content uint8

const (
	holdsAny content = 1 << iota
	holdsBytes
	holdsCarrier
	holdsFloat
	holdsOpaque
	holdsUnmarshaler
	holdsRequired
	flat // none of those but holdsFloat and holdsRequired, nor anything else that is special; see isFlat
)

// typeInfo is what is worked out once for each type.
type typeInfo struct {
	content
	marshals        bool // a method gives its JSON
	pointerMarshals bool // likewise, but only where its address can be taken
	unmarshals      bool
	opaque          bool
	fields          []Field
}

var typeInfos sync.Map // reflect.Type to *typeInfo

func infoOf(t reflect.Type) *typeInfo {
	if info, ok := typeInfos.Load(t); ok {
		return info.(*typeInfo)
	}
	info := &typeInfo{
		content:  inspect(t, map[reflect.Type]bool{}),
		marshals: marshals(t), pointerMarshals: marshals(reflect.PointerTo(t)), unmarshals: Unmarshals(t),
	}
	if isFlat(t, nil) {
		info.content |= flat
	}
	if t.Kind() == reflect.Struct {
		info.opaque, info.fields = isOpaque(t), Fields(t)
	}
	typeInfos.Store(t, info)
	return info
}

func holds(v any) content {
	if v == nil {
		return 0
	}
	return infoOf(reflect.TypeOf(v)).content
}

var (
	marshalers = []reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.MarshalerTo](),
		reflect.TypeFor[encoding.TextMarshaler](), reflect.TypeFor[encoding.TextAppender](),
	}
	unmarshalers = []reflect.Type{
		reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}
)

func marshals(t reflect.Type) bool { return slices.ContainsFunc(marshalers, t.Implements) }

// Unmarshals reports whether a t decodes itself, with a method.
func Unmarshals(t reflect.Type) bool {
	return slices.ContainsFunc(unmarshalers, reflect.PointerTo(t).Implements)
}

func inspect(t reflect.Type, seen map[reflect.Type]bool) (c content) {
	if seen[t] {
		return 0
	}
	seen[t] = true
	switch t {
	case reflect.TypeFor[[]byte]():
		return holdsBytes
	case carrier:
		return holdsBytes | holdsCarrier
	}
	if Unmarshals(t) {
		c |= holdsUnmarshaler
	}
	switch t.Kind() {
	case reflect.Interface:
		return holdsAny
	case reflect.Float64:
		c |= holdsFloat
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		if t.Kind() == reflect.Pointer && t.Name() != "" {
			c |= holdsAny // like an interface, it can point to itself
		}
		c |= inspect(t.Elem(), seen)
	case reflect.Struct:
		if isOpaque(t) && !marshals(t) {
			c |= holdsOpaque
		}
		for _, f := range Fields(t) {
			c |= inspect(f.Type, seen)
			if f.Required {
				c |= holdsRequired
			}
		}
	}
	return c
}

// isOpaque reports whether the struct t has fields, and all are unexported. To encoding/json it is always {}.
func isOpaque(t reflect.Type) bool {
	hidden := false
	for _, f := range reflect.VisibleFields(t) {
		switch {
		case embeds(f):
		case f.IsExported() || f.Tag.Get("json") == "-" || f.Anonymous && pointee(f.Type).Kind() == reflect.Struct:
			return false
		default:
			hidden = true
		}
	}
	return hidden && len(Fields(t)) == 0
}
