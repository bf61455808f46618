// Package jsonx is the project's one door to its JSON libraries. It keeps the habits of encoding/json, refuses what
// that package would corrupt, and accepts the forms that PHP gives to empty maps and whole floats.
package jsonx

import (
	"bytes"
	v1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

var (
	syntax = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.PreserveRawStrings(true))
	habits = json.JoinOptions(v1.DefaultOptionsV1(), json.FormatNilSliceAsNull(false), json.FormatNilMapAsNull(false),
		jsontext.AllowInvalidUTF8(false), jsontext.EscapeForHTML(false), jsontext.EscapeForJS(false))
)

// Error says where and why a value could not be encoded or decoded.
type Error struct {
	Path   []string // member names and array indexes, outermost first
	Reason string
	cause  error
}

const longestPath = 16

func (e *Error) Error() string {
	if len(e.Path) == 0 {
		return e.Reason
	}
	return "at " + strings.Join(e.Path, ".") + ": " + e.Reason
}

func (e *Error) Unwrap() error { return e.cause }

// within adds the step that leads to the value where e arose.
func (e *Error) within(step string) *Error {
	e.Path = slices.Insert(e.Path[:min(len(e.Path), longestPath-1)], 0, step)
	return e
}

func opaqueError(t reflect.Type) *Error {
	return &Error{Reason: fmt.Sprintf("%v has no exported fields", t)}
}

// atName reports whether a name comes next, in an object or array of which so many names and values have passed.
func atName(kind jsontext.Kind, passed int64) bool { return kind == '{' && passed%2 == 0 }

// Valid reports whether data is one JSON value in UTF-8.
func Valid(data []byte) bool { return jsontext.Value(data).IsValid(syntax) }

// Check is Valid with the cause.
func Check(data []byte) error {
	if Valid(data) {
		return nil
	}
	err := json.Unmarshal(data, new(jsontext.Value), syntax)
	wrong, ok := errors.AsType[*jsontext.SyntacticError](err)
	if !ok || wrong.Err == nil {
		return err
	}
	// The library's own text changes from run to run, on purpose.
	path := slices.Collect(wrong.JSONPointer.Tokens())
	return &Error{Path: path[:min(len(path), longestPath)], Reason: wrong.Err.Error()}
}

// objectReader is reused, since a decoder is slow to make.
type objectReader struct {
	input   bytes.Buffer
	decoder jsontext.Decoder
}

var objectReaders = sync.Pool{New: func() any { return new(objectReader) }}

// ReadObject gives each the name and the raw value of every member, as slices of data, and reports whether data is one
// valid JSON object. It reads data once, so each can be called before a fault is found.
func ReadObject(data []byte, each func(name, value []byte)) bool {
	r := objectReaders.Get().(*objectReader)
	r.input = *bytes.NewBuffer(data)
	r.decoder.Reset(&r.input, syntax)
	valid := r.members(data, each)
	r.input = bytes.Buffer{}
	r.decoder.Reset(&r.input) // lets go of data
	objectReaders.Put(r)
	return valid
}

func (r *objectReader) members(data []byte, each func(name, value []byte)) bool {
	next := func() []byte {
		raw, _ := r.decoder.ReadValue() // empty after an error
		end := int(r.decoder.InputOffset())
		return data[end-len(raw) : end]
	}
	opening, _ := r.decoder.ReadToken()
	if opening.Kind() != '{' {
		return false
	}
	for r.decoder.PeekKind() == '"' {
		name := next()
		value := next()
		if len(name) == 0 || len(value) == 0 {
			return false
		}
		if bytes.IndexByte(name, '\\') >= 0 {
			name, _ = jsontext.AppendUnquote(nil, name)
		} else {
			name = name[1 : len(name)-1]
		}
		each(name, value)
	}
	closing, _ := r.decoder.ReadToken()
	return closing.Kind() == '}' && len(bytes.TrimLeft(data[r.decoder.InputOffset():], " \t\r\n")) == 0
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
