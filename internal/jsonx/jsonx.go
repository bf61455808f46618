// Package jsonx is the project's one door to its JSON libraries. It keeps the habits of encoding/json, refuses what
// that package would corrupt, and accepts the forms that PHP gives to empty maps and whole floats.
package jsonx

import (
	"bytes"
	"encoding"
	stdjson "encoding/json"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	v1 "github.com/go-json-experiment/json/v1"
)

var (
	syntax = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
	habits = json.JoinOptions(syntax, json.Deterministic(true), json.MatchCaseInsensitiveNames(true),
		v1.MatchCaseSensitiveDelimiter(true), v1.FormatDurationAsNano(true), v1.FormatByteArrayAsArray(true),
		v1.FormatBytesWithLegacySemantics(true), v1.OmitEmptyWithLegacySemantics(true),
		v1.StringifyWithLegacySemantics(true), v1.ParseTimeWithLooseRFC3339(true),
		v1.MergeWithLegacySemantics(true), v1.UnmarshalArrayFromAnyLength(true))

	// Custom functions slow down every value, so these sets serve only the types and inputs that need them.
	encodeNumbers = json.JoinOptions(habits, json.WithMarshalers(json.MarshalToFunc(writeNumber)))
	exactly       = json.JoinUnmarshalers(json.UnmarshalFromFunc(readNumber), json.UnmarshalFromFunc(readAny), json.UnmarshalFromFunc(readPHPForms))
	decodeExactly = json.JoinOptions(habits, json.WithUnmarshalers(exactly))
	rejectUnknown = json.RejectUnknownMembers(true)
)

// codecs are the interfaces through which a type takes over its own JSON.
var codecs = []reflect.Type{
	reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.MarshalerTo](), reflect.TypeFor[encoding.TextMarshaler](),
	reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[json.UnmarshalerFrom](), reflect.TypeFor[encoding.TextUnmarshaler](),
	reflect.TypeFor[encoding.TextAppender](),
}

// Marshal encodes v on one line.
func Marshal(v any) ([]byte, error) {
	opts, h := habits, holds(v)
	if h == flat {
		if data, ok := marshalFlat(v); ok {
			return data, nil
		}
	}
	if h&(holdsAny|holdsNumber) != 0 {
		opts = encodeNumbers
	}
	data, err := json.Marshal(v, opts)
	return data, explain(err)
}

// Unmarshal decodes data, which must be valid, into the value that v points to.
func Unmarshal(data []byte, v any) error { return explain(unmarshal(data, v)) }

// UnmarshalKnown is Unmarshal, but fails if data's own members, as opposed to nested ones, include one that the
// struct lacks.
func UnmarshalKnown(data []byte, v any) error {
	err := unmarshal(data, v, rejectUnknown)
	if !errors.Is(err, json.ErrUnknownName) {
		return explain(err)
	}
	for name := range Members(data) {
		probe := append(AppendString([]byte("{"), name), ":null}"...)
		scratch := reflect.New(reflect.TypeOf(v).Elem()).Interface()
		if errors.Is(json.Unmarshal(probe, scratch, habits, rejectUnknown), json.ErrUnknownName) {
			return &Error{Path: []string{name}, Reason: "unknown name"}
		}
	}
	return Unmarshal(data, v)
}

func unmarshal(data []byte, v any, extra ...json.Options) error {
	h := holds(v)
	if h == flat && unmarshalFlat(data, v, len(extra) > 0) {
		return nil
	}
	if h&holdsNumber == 0 && (h&holdsAny == 0 || !hasLongNumber(data)) {
		err := unmarshalWith(data, v, habits, extra)
		if err == nil || errors.Is(err, json.ErrUnknownName) {
			return err
		}
	}
	return unmarshalWith(data, v, decodeExactly, extra)
}

func unmarshalWith(data []byte, v any, opts json.Options, extra []json.Options) error {
	if len(extra) == 0 {
		return json.Unmarshal(data, v, opts)
	}
	return json.Unmarshal(data, v, opts, extra[0])
}

// hasLongNumber reports whether data may hold an integer that a float64 would round.
func hasLongNumber(data []byte) bool {
	const digits = 16
	// It looks backward from the end of each possible run, so that most bytes are never read.
	for end := digits - 1; end < len(data); {
		i := end
		for i > end-digits && data[i]-'0' <= 9 {
			i--
		}
		if i == end-digits {
			return true
		}
		end = i + digits
	}
	return false
}

func writeNumber(enc *jsontext.Encoder, n stdjson.Number) error {
	if n == "" {
		n = "0"
	}
	if jsontext.Value(n).Kind() != '0' {
		return fmt.Errorf("%q is not a number", string(n))
	}
	return enc.WriteValue(jsontext.Value(n))
}

func readNumber(dec *jsontext.Decoder, n *stdjson.Number) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	raw, err := dec.ReadValue()
	*n = stdjson.Number(raw)
	return err
}

// readAny gives an interface a json.Number in place of a float64 that would change an integer.
func readAny(dec *jsontext.Decoder, v *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	f, err := strconv.ParseFloat(string(raw), 64)
	if !bytes.ContainsAny(raw, ".eE") && math.Abs(f) >= 1<<53 {
		*v = stdjson.Number(raw)
		return nil
	}
	*v = f
	return err
}

// readPHPForms reads [] as an empty map or struct, and 1999.0 as an integer.
func readPHPForms(dec *jsontext.Decoder, target any) error {
	switch target.(type) {
	case json.Unmarshaler, json.UnmarshalerFrom:
		return errors.ErrUnsupported
	}
	v := reflect.ValueOf(target).Elem()
	kind := dec.PeekKind()
	object := kind == '[' && (v.Kind() == reflect.Map || v.Kind() == reflect.Struct)
	integer := kind == '0' && (v.CanInt() || v.CanUint())
	if !object && !integer {
		return errors.ErrUnsupported
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	if object && len(bytes.TrimSpace(raw[1:len(raw)-1])) == 0 {
		raw = jsontext.Value("{}")
	}
	if integer && bytes.ContainsAny(raw, ".eE") {
		if f, err := strconv.ParseFloat(string(raw), 64); err == nil && f == math.Trunc(f) && math.Abs(f) < 1<<53 {
			raw = strconv.AppendInt(nil, int64(f), 10)
		}
	}
	if json.Unmarshal(raw, target, habits) != nil {
		return &Error{Reason: mismatch(kind, raw, v.Type())}
	}
	return nil
}

// Error says where and why a value could not be encoded or decoded.
type Error struct {
	Path   []string // member names and array indexes, outermost first
	Reason string
	cause  error
}

func (e *Error) Error() string {
	if len(e.Path) == 0 {
		return e.Reason
	}
	return "at " + strings.Join(e.Path, ".") + ": " + e.Reason
}

func (e *Error) Unwrap() error { return e.cause }

// explain rewords the library's errors, whose text changes from run to run on purpose.
func explain(err error) error {
	if err == nil {
		return nil
	}
	e := &Error{Reason: err.Error()}
	var at jsontext.Pointer
	if sem, ok := errors.AsType[*json.SemanticError](err); ok {
		at, e.cause = sem.JSONPointer, sem.Err
		switch {
		case sem.JSONKind != 0 && (sem.Err == nil || len(sem.JSONValue) > 0):
			e.Reason = mismatch(sem.JSONKind, sem.JSONValue, sem.GoType)
		case sem.Err != nil:
			e.Reason = sem.Err.Error()
		default:
			e.Reason = fmt.Sprintf("%v has no JSON form", sem.GoType)
		}
	}
	if syn, ok := errors.AsType[*jsontext.SyntacticError](err); ok && syn.Err != nil {
		e.Reason = syn.Err.Error()
		if at == "" {
			at = syn.JSONPointer
		}
	}
	const longestPath = 8
	for token := range at.Tokens() {
		if len(e.Path) < longestPath {
			e.Path = append(e.Path, token)
		}
	}
	return e
}

func mismatch(kind jsontext.Kind, raw []byte, want reflect.Type) string {
	got := map[jsontext.Kind]string{
		'"': "a string", '0': "a number", 't': "a boolean", 'f': "a boolean", '[': "an array", '{': "an object",
	}[kind]
	if len(raw) > 0 && len(raw) <= 40 {
		got = string(raw)
	}
	return fmt.Sprintf("expected %v, got %s", want, got)
}

// Valid reports whether data is one JSON value in UTF-8.
func Valid(data []byte) bool { return jsontext.Value(data).IsValid(syntax) }

// Check is Valid with the cause.
func Check(data []byte) error {
	if Valid(data) {
		return nil
	}
	return explain(json.Unmarshal(data, new(jsontext.Value), syntax))
}

// Members yields the names and raw values of a valid JSON object. The values are slices of data.
func Members(data []byte) func(yield func(string, []byte) bool) {
	return func(yield func(string, []byte) bool) {
		name, isName := "", true
		for raw := range Elements(data) {
			if isName {
				name, _ = String(raw)
			} else if !yield(name, raw) {
				return
			}
			isName = !isName
		}
	}
}

// Elements yields the raw values in a valid JSON array, as slices of data. In an object, names count as values.
func Elements(data []byte) func(yield func([]byte) bool) {
	return func(yield func([]byte) bool) {
		for rest := bytes.TrimSpace(data)[1:]; ; {
			for len(rest) > 0 && (rest[0] <= ' ' || rest[0] == ',' || rest[0] == ':') {
				rest = rest[1:]
			}
			n, _ := measure(rest)
			if n == 0 || !yield(rest[:n:n]) {
				return
			}
			rest = rest[n:]
		}
	}
}

// String decodes raw if it is a valid JSON string.
func String(raw []byte) (string, bool) {
	if len(raw) < 2 || raw[0] != '"' {
		return "", false
	}
	if bytes.IndexByte(raw, '\\') < 0 {
		return string(raw[1 : len(raw)-1]), true
	}
	s, err := jsontext.AppendUnquote(nil, raw)
	return string(s), err == nil
}

// AppendString appends s as a JSON string, with U+FFFD for bytes that are not UTF-8.
func AppendString(dst []byte, s string) []byte {
	dst, _ = jsontext.AppendQuote(dst, s) // its only error reports such a replacement
	return dst
}
