package jsonx

import (
	"bytes"
	v1 "encoding/json"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
)

var (
	// decodeQuickly spares a pass over the data, but fails on odd fields and tags, which encoding/json passes over.
	decodeQuickly = json.JoinOptions(habits, v1.ReportErrorsWithLegacySemantics(false))

	// Custom functions slow down every value, so these serve only the types and inputs that need them.
	numbers       = json.UnmarshalFromFunc(readAny)
	decodeNumbers = json.JoinOptions(decodeQuickly, json.WithUnmarshalers(numbers))
	decodeExactly = json.JoinOptions(habits, json.WithUnmarshalers(numbers))
)

// Unmarshal decodes data, which must be valid, into the value that v points to.
func Unmarshal(data []byte, v any) error { return UnmarshalBlobs(data, nil, v, 0) }

// UnmarshalKnown is Unmarshal, but fails if an object at any depth has a member that its struct lacks, or lacks one
// that is tagged `wproto:"required"`.
func UnmarshalKnown(data []byte, v any) error { return UnmarshalBlobs(data, nil, v, Known) }

// UnmarshalBlobs is Unmarshal. A []byte gets a blob's bytes, and any other target its base64.
func UnmarshalBlobs(data []byte, blobs []Blob, v any, mode Mode) error {
	h, known := holds(v), mode&Known != 0
	done := h&flat != 0 && len(blobs) == 0 && unmarshalFlat(data, v, known)
	if !done {
		if err := unmarshal(data, blobs, v, h, mode); err != nil {
			return err
		}
	}
	s := scan{data: data, required: known && h&holdsRequired != 0, exact: h&holdsFloat != 0 && hasLongInteger(data)}
	if s.required || s.exact {
		return s.run(reflect.ValueOf(v))
	}
	return nil
}

func unmarshal(data []byte, blobs []Blob, v any, h content, mode Mode) error {
	target := reflect.ValueOf(v)
	if target.Kind() != reflect.Pointer || target.IsNil() {
		return &Error{Reason: fmt.Sprintf("the target is a %T, and must be a pointer that is not nil", v)}
	}
	// The quick way can fail halfway. Most targets can simply be filled again. One with methods or interfaces must be
	// put back as it was, which is possible only if it was zero.
	delicate := h&(holdsUnmarshaler|holdsAny) != 0
	if !delicate || target.Elem().IsZero() {
		done := unmarshalQuickly(data, blobs, v, h, mode)
		if done {
			return nil
		}
		if delicate {
			target.Elem().SetZero()
		}
	}
	return unmarshalExactly(Inline(data, blobs), target, mode&Known != 0)
}

func unmarshalQuickly(data []byte, blobs []Blob, v any, h content, mode Mode) bool {
	if len(blobs) > 0 && h&holdsBytes != 0 {
		return unmarshalRefs(data, blobs, v, h, mode)
	}
	data = Inline(data, blobs)
	opts := decodeQuickly
	if h&holdsAny != 0 && hasLongNumber(data) {
		opts = decodeNumbers
	}
	if mode&Known != 0 {
		return json.Unmarshal(data, v, opts, json.RejectUnknownMembers(true)) == nil
	}
	return json.Unmarshal(data, v, opts) == nil
}

func unmarshalExactly(data []byte, target reflect.Value, known bool) error {
	s := &scan{data: data}
	if err := s.run(target); err != nil {
		return err
	}
	data = s.rewritten()
	err := json.Unmarshal(data, target.Interface(), decodeExactly, json.RejectUnknownMembers(known))
	if err == nil {
		return nil
	}
	// The library's error has no dependable place.
	if located := (&scan{data: data, known: known, probe: true}).run(target); located != nil {
		return located
	}
	return &Error{Reason: err.Error(), cause: err}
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

// hasLongInteger is hasLongNumber, but passes over the digits of fractions.
func hasLongInteger(data []byte) bool {
	const digits = 16
	if !hasLongNumber(data) {
		return false
	}
	run := 0
	for i, c := range data {
		run++
		if c-'0' > 9 {
			run = 0
		}
		if run == digits && (i < digits || data[i-digits] != '.') {
			return true
		}
	}
	return false
}

// roundsAsFloat reports whether raw is an integer that no float64 stands for. Go and JavaScript write a large float as
// its shortest digits and then zeros, so that form counts too.
func roundsAsFloat(raw []byte) bool {
	text := string(raw)
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || bytes.ContainsAny(raw, ".eE") {
		return false
	}
	return text != strconv.FormatFloat(f, 'f', 0, 64) && text != strconv.FormatFloat(f, 'f', -1, 64)
}

// readAny gives an interface a json.Number in place of a float64 that would change an integer.
func readAny(dec *jsontext.Decoder, v *any) error {
	if held := reflect.ValueOf(*v); dec.PeekKind() != '0' || held.Kind() == reflect.Pointer && !held.IsNil() {
		return errors.ErrUnsupported
	}
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	f, err := strconv.ParseFloat(string(raw), 64)
	if !bytes.ContainsAny(raw, ".eE") && math.Abs(f) >= 1<<53 {
		*v = v1.Number(raw)
		return nil
	}
	*v = f
	return err
}
