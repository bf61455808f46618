package worker

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// binder decodes params for one handler.
type binder struct {
	kind   reflect.Kind     // of the params; Invalid if they decode themselves
	params []protocol.Param // a struct's fields
	most   int              // how many arguments a struct or an array takes
}

func newBinder(t reflect.Type) *binder {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	if jsonx.Unmarshals(t) {
		return &binder{}
	}
	b := &binder{kind: t.Kind()}
	switch b.kind {
	case reflect.Array:
		b.most = t.Len()
	case reflect.Struct:
		for _, f := range jsonx.Fields(t) {
			b.params = append(b.params, protocol.Param{Name: f.Name, Type: typeName(f.Type), Required: f.Required})
		}
		b.most = len(b.params)
	}
	return b
}

func typeName(t reflect.Type) string {
	inner := t
	if inner.Kind() == reflect.Pointer {
		inner = inner.Elem()
	}
	if inner.Kind() == reflect.String && inner != reflect.TypeFor[json.Number]() {
		return "string" // a caller cannot tell that from a type's own name
	}
	return t.String()
}

func (b *binder) bind(params wproto.Payload, target any) *wproto.Error {
	data, blobs := wire.Parts(params)
	values, err := b.arguments(data)
	switch {
	case err != nil:
		return invalid(err)
	case b.kind == reflect.Invalid:
		return invalid(params.Decode(target))
	case b.kind != reflect.Struct:
		return invalid(jsonx.UnmarshalBlobs(data, blobs, target, jsonx.Known))
	case data[0] != '{':
		data = b.byName(values)
	}
	return invalid(jsonx.UnmarshalBlobs(data, blobs, target, jsonx.Known|jsonx.Take))
}

// arguments returns the params that a struct or an array is given by position.
func (b *binder) arguments(data []byte) ([][]byte, error) {
	if data[0] != '[' || b.kind != reflect.Struct && b.kind != reflect.Array {
		return nil, nil
	}
	values := slices.Collect(jsonx.Elements(data))
	if len(values) > b.most {
		return nil, fmt.Errorf("got %d arguments, but the method takes %d", len(values), b.most)
	}
	return values, nil
}

// byName writes a struct's arguments as an object.
func (b *binder) byName(values [][]byte) []byte {
	object := []byte("{")
	for i, value := range values {
		if i > 0 {
			object = append(object, ',')
		}
		object = append(append(jsonx.AppendString(object, b.params[i].Name), ':'), value...)
	}
	return append(object, '}')
}

func invalid(err error) *wproto.Error {
	if err == nil {
		return nil
	}
	at, ok := errors.AsType[*jsonx.Error](err)
	if !ok || len(at.Path) == 0 {
		return wire.Errorf(protocol.CodeInvalidParams, "invalid params: %v", err)
	}
	e := wire.Errorf(protocol.CodeInvalidParams, "invalid params: %q: %s", strings.Join(at.Path, "."), at.Reason)
	e.Param = at.Path[0]
	return e
}
