package jsonx

import (
	"encoding/json"
	"reflect"
	"sync"
)

// content says which of the kinds that need special handling a Go type can hold.
type content uint8

const (
	holdsAny content = 1 << iota
	holdsNumber
	holdsBytes
	holdsCarrier
	flat // none of those, nor anything else that is special; see isFlat
)

var contents sync.Map // reflect.Type to content

func holds(v any) content {
	t := reflect.TypeOf(v)
	if t == nil {
		return 0
	}
	if c, ok := contents.Load(t); ok {
		return c.(content)
	}
	c := inspect(t, map[reflect.Type]bool{})
	if isFlat(t, nil) {
		c = flat
	}
	contents.Store(t, c)
	return c
}

func inspect(t reflect.Type, seen map[reflect.Type]bool) (c content) {
	if seen[t] {
		return 0
	}
	seen[t] = true
	if t == reflect.TypeFor[json.Number]() {
		return holdsNumber
	}
	if t == reflect.TypeFor[[]byte]() {
		return holdsBytes
	}
	if t == carrier {
		return holdsBytes | holdsCarrier
	}
	switch t.Kind() {
	case reflect.Interface:
		return holdsAny
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return inspect(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if f.IsExported() || f.Anonymous {
				c |= inspect(f.Type, seen)
			}
		}
	}
	return c
}
