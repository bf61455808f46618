package jsonx

import (
	v1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"fmt"
	"io"
	"reflect"
	"slices"
	"strconv"
)

// Marshal encodes v on one line.
func Marshal(v any) ([]byte, error) {
	h, err := survey(v)
	if err != nil {
		return nil, err
	}
	return marshal(v, h)
}

func marshal(v any, h content) ([]byte, error) {
	if h&flat != 0 {
		if data, ok := marshalFlat(v); ok {
			return data, nil
		}
	}
	return marshalWith(v, habits)
}

func marshalWith(v any, opts json.Options) ([]byte, error) {
	data, err := json.Marshal(v, opts)
	if err == nil {
		return data, nil
	}
	e := &Error{Reason: err.Error(), cause: err}
	switch err := err.(type) { //nolint:errorlint // what these wrap is a method's own error
	case *v1.MarshalerError:
		e.Reason, e.cause = err.Err.Error(), err.Err
	case *v1.UnsupportedTypeError:
		e.Reason = fmt.Sprintf("%v has no JSON form", err.Type)
	case *v1.UnsupportedValueError:
		e.Reason = "unsupported value: " + err.Str
	}
	// These errors have no place, but an encoder shows where it stopped.
	enc := jsontext.NewEncoder(io.Discard, opts)
	if json.MarshalEncode(enc, v) != nil {
		e.Path = nextPath(enc)
	}
	return nil, e
}

// nextPath returns the path of the value that enc is to write next.
func nextPath(enc *jsontext.Encoder) []string {
	path := slices.Collect(enc.StackPointer().Tokens())
	depth := enc.StackDepth()
	switch kind, written := enc.StackIndex(depth); {
	case kind == '[':
		path = append(path[:depth-1], strconv.FormatInt(written, 10))
	case atName(kind, written):
		path = path[:depth-1]
	}
	return path[:min(len(path), longestPath)]
}

// survey returns what v holds, behind its interfaces too. It refuses a struct whose fields would all be lost, and
// what crashes the library: a cycle of nothing but pointers and interfaces, or a nil pointer in a json.Marshaler.
func survey(v any) (content, error) {
	h := holds(v)
	if h&(holdsAny|holdsOpaque) == 0 {
		return h, nil
	}
	var s surveyor
	if e := s.dynamic(v, 0); e != nil {
		return 0, e
	}
	return s.found &^ flat, nil
}

type surveyor struct{ found content }

// deepest is how many steps lead to a value at the library's limit of depth, through a pointer and an interface each.
const deepest = 3 * 10_000

const cyclic = "the value holds a cycle, or nests too deep"

// dynamic is value, without reflection for what decoded JSON is made of.
func (s *surveyor) dynamic(v any, depth int) *Error {
	if depth > deepest {
		return &Error{Reason: cyclic}
	}
	switch v := v.(type) {
	case nil, string, float64, int, bool:
	case []any:
		for i, element := range v {
			if e := s.dynamic(element, depth+1); e != nil {
				return e.within(strconv.Itoa(i))
			}
		}
	case map[string]any:
		for name, member := range v {
			if e := s.dynamic(member, depth+1); e != nil {
				return e.within(name)
			}
		}
	default:
		return s.value(reflect.ValueOf(v), depth+1)
	}
	return nil
}

func (s *surveyor) value(v reflect.Value, depth int) *Error {
	info := infoOf(v.Type())
	s.found |= info.content
	if v.Kind() == reflect.Interface {
		if held := v.Elem(); info.marshals && held.Kind() == reflect.Pointer && held.IsNil() {
			return &Error{Reason: fmt.Sprintf("the %v holds a nil %v", v.Type(), held.Type())}
		}
		return s.dynamic(v.Interface(), depth)
	}
	if info.content&(holdsAny|holdsOpaque) == 0 || info.marshals || info.pointerMarshals && v.CanAddr() {
		return nil
	}
	if depth > deepest {
		return &Error{Reason: cyclic}
	}
	switch v.Kind() {
	case reflect.Pointer:
		if !v.IsNil() {
			return s.value(v.Elem(), depth+1)
		}
	case reflect.Slice, reflect.Array:
		for i := range v.Len() {
			if e := s.value(v.Index(i), depth+1); e != nil {
				return e.within(strconv.Itoa(i))
			}
		}
	case reflect.Map:
		for key, member := range v.Seq2() {
			if e := s.value(member, depth+1); e != nil {
				return e.within(fmt.Sprint(key))
			}
		}
	case reflect.Struct:
		return s.members(v, info, depth)
	}
	return nil
}

func (s *surveyor) members(v reflect.Value, info *typeInfo, depth int) *Error {
	if info.opaque && info.pointerMarshals {
		return &Error{Reason: fmt.Sprintf("%v has no exported fields, and its marshal method needs a pointer to it", v.Type())}
	}
	if info.opaque {
		return opaqueError(v.Type())
	}
	for _, f := range info.fields {
		member, err := v.FieldByIndexErr(f.Index) // fails behind a nil pointer
		if err != nil || f.omitZero && isZero(member) {
			continue
		}
		if e := s.value(member, depth+1); e != nil {
			return e.within(f.Name)
		}
	}
	return nil
}

// isZero reports whether omitzero leaves v out.
func isZero(v reflect.Value) bool {
	type zeroer interface{ IsZero() bool }
	if v.Kind() == reflect.Pointer && v.IsNil() || v.Kind() == reflect.Interface || !v.CanInterface() {
		return v.IsZero()
	}
	if v.Kind() != reflect.Pointer && reflect.PointerTo(v.Type()).Implements(reflect.TypeFor[zeroer]()) {
		addressed := reflect.New(v.Type())
		addressed.Elem().Set(v)
		v = addressed
	}
	if own, ok := reflect.TypeAssert[zeroer](v); ok {
		return own.IsZero()
	}
	return v.IsZero()
}
