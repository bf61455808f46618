package jsonx

import (
	"bytes"
	v1 "encoding/json"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

// scan reads valid JSON once, beside the Go value that it is meant for, and leaves that value as it is. It rewrites
// PHP's forms, and finds the first fault of the kinds that it is asked for.
type scan struct {
	known    bool // a member that its struct lacks is a fault
	required bool // so is a required member that is missing
	exact    bool // and an integer that its float64 would round
	probe    bool // and a value that cannot be decoded

	data   []byte
	at     int    // the next byte to read
	out    []byte // data[:copied], rewritten
	copied int
}

func (s *scan) run(target reflect.Value) error {
	if e := s.value(target.Elem(), false); e != nil {
		return e
	}
	return nil
}

// rewritten returns the data after run, with {} for a map's or struct's [], and 1999 for an integer's 1999.0.
func (s *scan) rewritten() []byte {
	if s.copied == 0 {
		return s.data
	}
	return append(s.out, s.data[s.copied:]...)
}

// peek passes over what separates values, and returns the next byte, or 0 at the end.
func (s *scan) peek() byte {
	for ; s.at < len(s.data); s.at++ {
		if c := s.data[s.at]; c > ' ' && c != ',' && c != ':' {
			return c
		}
	}
	return 0
}

// take returns the next name or value.
func (s *scan) take() []byte {
	s.peek()
	n, _ := measure(s.data[s.at:])
	s.at += n
	return s.data[s.at-n : s.at]
}

// more reports whether the object or array goes on, and passes its end if not.
func (s *scan) more() bool {
	switch s.peek() {
	case 0:
		return false
	case '}', ']':
		s.at++
		return false
	}
	return true
}

func (s *scan) value(v reflect.Value, quoted bool) *Error {
	first := s.peek()
	if first != 'n' {
		v = follow(v)
	}
	if !v.IsValid() {
		return &Error{Reason: "the target points to itself"}
	}
	info, kind := infoOf(v.Type()), v.Kind()
	switch {
	case info.unmarshals:
	case first == '{' && kind == reflect.Struct:
		return s.members(v, info)
	case first == '{' && kind == reflect.Map:
		return s.entries(v.Type())
	case first == '[' && (kind == reflect.Slice || kind == reflect.Array):
		return s.elements(v)
	}
	raw := s.take()
	if form := phpForm(raw, v); form != nil && !info.unmarshals {
		s.out = append(append(s.out, s.data[s.copied:s.at-len(raw)]...), form...)
		s.copied, raw = s.at, form
	}
	if kind == reflect.Struct && !info.unmarshals && (first == 'n' || string(raw) == "{}") {
		return s.missing(info.fields, make([]bool, len(info.fields)))
	}
	if s.exact && kind == reflect.Float64 && !info.unmarshals && roundsAsFloat(raw) {
		return &Error{Reason: fmt.Sprintf("a %v would round the integer %.40s", v.Type(), raw)}
	}
	if s.probe {
		return probe(raw, v.Type(), quoted)
	}
	return nil
}

// follow returns the value that decoding into v fills, or the zero Value if v leads back to itself.
func follow(v reflect.Value) reflect.Value {
	const longestChain = 100
	for range longestChain {
		switch {
		case v.Kind() == reflect.Pointer && v.IsNil():
			v = reflect.Zero(v.Type().Elem())
		case v.Kind() == reflect.Pointer:
			v = v.Elem()
		case v.Kind() == reflect.Interface && v.Elem().Kind() == reflect.Pointer && !v.Elem().IsNil():
			v = v.Elem()
		default:
			return v
		}
	}
	return reflect.Value{}
}

func (s *scan) members(v reflect.Value, info *typeInfo) *Error {
	if info.opaque {
		return opaqueError(v.Type())
	}
	given := make([]bool, len(info.fields))
	for s.at++; s.more(); {
		name, _ := String(s.take())
		i := findField(info.fields, name)
		if i < 0 && s.known {
			return &Error{Path: []string{name}, Reason: "unknown name"}
		}
		if i < 0 || s.peek() == 'n' && !takesNull(info.fields[i].Type) { // which leaves the field as it is
			s.take()
			continue
		}
		f := &info.fields[i]
		member, err := v.FieldByIndexErr(f.Index) // fails behind a nil pointer
		if err != nil {
			member = reflect.Zero(f.Type)
		}
		if e := s.value(member, f.quoted); e != nil {
			return e.within(name)
		}
		given[i] = true
	}
	return s.missing(info.fields, given)
}

func takesNull(t reflect.Type) bool {
	switch t.Kind() {
	case reflect.Pointer, reflect.Interface, reflect.Slice, reflect.Map:
		return true
	}
	return infoOf(t).unmarshals
}

func (s *scan) missing(fields []Field, given []bool) *Error {
	for i, f := range fields {
		if s.required && f.Required && !given[i] {
			return &Error{Path: []string{f.Name}, Reason: "missing"}
		}
	}
	return nil
}

func (s *scan) entries(t reflect.Type) *Error {
	for s.at++; s.more(); {
		key := s.take()
		var e *Error
		if s.probe {
			e = probe(fmt.Appendf(nil, "{%s:0}", key), reflect.MapOf(t.Key(), reflect.TypeFor[int]()), false)
		}
		if e != nil {
			e.Reason = fmt.Sprintf("the key is not a valid %v", t.Key())
		} else {
			e = s.value(reflect.Zero(t.Elem()), false)
		}
		if e != nil {
			name, _ := String(key)
			return e.within(name)
		}
	}
	return nil
}

func (s *scan) elements(v reflect.Value) *Error {
	s.at++
	for i := 0; s.more(); i++ {
		element := reflect.Zero(v.Type().Elem())
		if i < v.Len() {
			element = v.Index(i)
		} else if v.Kind() == reflect.Array { // which drops what it has no room for
			s.take()
			continue
		}
		if e := s.value(element, false); e != nil {
			return e.within(strconv.Itoa(i))
		}
	}
	return nil
}

// phpForm returns what raw stands for, if it is PHP's way to write a value for v, and otherwise nil.
func phpForm(raw []byte, v reflect.Value) []byte {
	if v.Kind() == reflect.Map || v.Kind() == reflect.Struct {
		if len(raw) >= 2 && raw[0] == '[' && len(bytes.TrimSpace(raw[1:len(raw)-1])) == 0 {
			return []byte("{}")
		}
		return nil
	}
	if !v.CanInt() && !v.CanUint() || !bytes.ContainsAny(raw, ".eE") {
		return nil
	}
	f, err := strconv.ParseFloat(string(raw), 64)
	if err != nil || math.Abs(f) >= 1<<53 {
		return nil
	}
	whole := strconv.AppendInt(nil, int64(f), 10)
	if !bytes.Equal(significant(whole), significant(raw)) { // it has a fraction, even if a float64 cannot tell
		return nil
	}
	return whole
}

// significant returns a number's digits, without the zeros at either end.
func significant(number []byte) []byte {
	if exponent := bytes.IndexAny(number, "eE"); exponent >= 0 {
		number = number[:exponent]
	}
	return bytes.Trim(bytes.ReplaceAll(number, []byte("."), nil), "-0")
}

// probe returns why raw cannot be decoded into a t, or nil if it can.
func probe(raw []byte, t reflect.Type, quoted bool) *Error {
	data, holder := raw, t
	if quoted {
		data = fmt.Appendf(nil, `{"V":%s}`, raw)
		holder = reflect.StructOf([]reflect.StructField{{Name: "V", Type: t, Tag: `json:",string"`}})
	}
	err := json.Unmarshal(data, reflect.New(holder).Interface(), decodeExactly)
	if err == nil {
		return nil
	}
	wrong, ok := errors.AsType[*v1.UnmarshalTypeError](err)
	switch {
	case !ok:
		return &Error{Reason: err.Error(), cause: err}
	case quoted:
		return &Error{Reason: fmt.Sprintf("expected %v in a string, got %s", t, brief(raw))}
	case wrong.Err != nil:
		return &Error{Reason: fmt.Sprintf("expected %v, got %s: %v", t, brief(raw), wrong.Err), cause: wrong.Err}
	}
	return &Error{Reason: fmt.Sprintf("expected %v, got %s", t, brief(raw))}
}

// brief returns a value for a message: itself if it is short and no string, and otherwise its kind.
func brief(raw []byte) string {
	switch {
	case raw[0] == '"':
		return "a string"
	case len(raw) <= 40:
		return string(raw)
	case raw[0] == '[':
		return "an array"
	case raw[0] == '{':
		return "an object"
	}
	return "a number"
}
