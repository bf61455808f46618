package worker

import (
	"fmt"
	"reflect"
	"regexp"
	"slices"

	"github.com/wproto/wproto/internal/jsonx"
)

// ownTag also matches a tag that is too malformed for reflect to find.
var ownTag = regexp.MustCompile(`(?i)(^|[\s,;])wproto\b`)

// checkTags returns an error for a wproto tag, anywhere in the params of type t, that would have no effect.
func checkTags(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		if jsonx.Unmarshals(t) {
			return nil
		}
		return checkTags(t.Elem(), seen)
	case reflect.Struct:
		return checkFields(t, seen)
	}
	return nil
}

func checkFields(t reflect.Type, seen map[reflect.Type]bool) error {
	var members []jsonx.Field
	if !jsonx.Unmarshals(t) {
		members = jsonx.Fields(t)
	}
	for _, f := range reflect.VisibleFields(t) {
		switch {
		case !ownTag.MatchString(string(f.Tag)):
		case f.Tag.Get("wproto") != "required":
			return fmt.Errorf("field %s of %v has the tag `%s`, but the only wproto tag is `wproto:\"required\"`", f.Name, t, f.Tag)
		case jsonx.Unmarshals(t):
			return fmt.Errorf("field %s of %v cannot be required, since that type has its own unmarshal method", f.Name, t)
		case !slices.ContainsFunc(members, func(m jsonx.Field) bool { return slices.Equal(m.Index, f.Index) }):
			return fmt.Errorf("field %s of %v cannot be required, since it has no name in JSON", f.Name, t)
		}
	}
	for _, m := range members {
		if err := checkTags(m.Type, seen); err != nil {
			return err
		}
	}
	return nil
}
