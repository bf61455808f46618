package worker

import (
	"cmp"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

// binder decodes params for one handler.
type binder struct {
	isStruct    bool
	params      []protocol.Param // the struct's fields
	anyRequired bool
}

func newBinder[P any]() *binder {
	t := reflect.TypeFor[P]()
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	b := &binder{isStruct: t.Kind() == reflect.Struct && !reflect.PointerTo(t).Implements(reflect.TypeFor[json.Unmarshaler]())}
	if b.isStruct {
		b.addFields(t)
	}
	return b
}

func (b *binder) addFields(t reflect.Type) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		switch {
		case f.Anonymous && name == "" && inner.Kind() == reflect.Struct:
			if inner != t {
				b.addFields(inner)
			}
		case f.IsExported() && f.Tag.Get("json") != "-":
			required := f.Tag.Get("wproto") == "required"
			typeName := f.Type.String()
			if inner.Kind() == reflect.String && inner != reflect.TypeFor[json.Number]() {
				typeName = "string" // a caller cannot tell that from a type's own name
			}
			b.params = append(b.params, protocol.Param{Name: cmp.Or(name, f.Name), Type: typeName, Required: required})
			b.anyRequired = b.anyRequired || required
		}
	}
}

func (b *binder) bind(params wproto.Payload, target any) *wproto.Error {
	if !b.isStruct {
		return invalid(params.Decode(target))
	}
	data, blobs := params.Parts()
	if data[0] != '{' {
		var err error
		if data, err = b.byName(data); err != nil {
			return invalid(err)
		}
	}
	if err := jsonx.UnmarshalBlobs(data, blobs, target, jsonx.Known|jsonx.Take); err != nil || !b.anyRequired {
		return invalid(err)
	}
	var given []string
	for name := range jsonx.Members(data) {
		given = append(given, name)
	}
	for _, p := range b.params {
		if p.Required && !slices.ContainsFunc(given, func(name string) bool { return strings.EqualFold(name, p.Name) }) {
			return invalid(&jsonx.Error{Path: []string{p.Name}, Reason: "missing"})
		}
	}
	return nil
}

// byName rewrites positional or absent params as an object.
func (b *binder) byName(data []byte) ([]byte, error) {
	object := []byte("{")
	if data[0] == '[' {
		values := slices.Collect(jsonx.Elements(data))
		if len(values) > len(b.params) {
			return nil, peer.Errorf(0, "got %d arguments, but the method takes %d", len(values), len(b.params))
		}
		for i, value := range values {
			if i > 0 {
				object = append(object, ',')
			}
			object = append(append(jsonx.AppendString(object, b.params[i].Name), ':'), value...)
		}
	}
	return append(object, '}'), nil
}

func invalid(err error) *wproto.Error {
	if err == nil {
		return nil
	}
	at, ok := errors.AsType[*jsonx.Error](err)
	if !ok || len(at.Path) == 0 {
		return peer.Errorf(protocol.CodeInvalidParams, "invalid params: %v", err)
	}
	e := peer.Errorf(protocol.CodeInvalidParams, "invalid params: %q: %s", strings.Join(at.Path, "."), at.Reason)
	e.Param = at.Path[0]
	return e
}
