package jsonx

import (
	"cmp"
	"reflect"
	"slices"
	"strings"
)

// Field is a struct's field that is a member of its JSON.
type Field struct {
	Name     string // in JSON
	Type     reflect.Type
	Index    []int // as for reflect.Value.FieldByIndex
	Required bool  // it has the tag `wproto:"required"`

	tagged   bool // its name comes from its tag
	omitZero bool
	quoted   bool
}

// Fields returns the members of the struct t in order, by encoding/json's rules for embedded and rival fields.
func Fields(t reflect.Type) []Field {
	all := appendFields(nil, t, nil, nil)
	var kept []Field
	for _, f := range all {
		beats := func(rival Field) bool {
			if rival.Name != f.Name || slices.Equal(rival.Index, f.Index) {
				return false
			}
			return len(rival.Index) < len(f.Index) || len(rival.Index) == len(f.Index) && (rival.tagged || !f.tagged)
		}
		if !slices.ContainsFunc(all, beats) {
			kept = append(kept, f)
		}
	}
	return kept
}

// appendFields is given the structs that t is embedded in, since one can embed a pointer to itself.
func appendFields(all []Field, t reflect.Type, index []int, within []reflect.Type) []Field {
	if slices.Contains(within, t) {
		return all
	}
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		if tag == "-" || !f.IsExported() && (!f.Anonymous || pointee(f.Type).Kind() != reflect.Struct) {
			continue
		}
		at := slices.Concat(index, f.Index)
		if embeds(f) {
			all = appendFields(all, pointee(f.Type), at, append(within, t))
			continue
		}
		name, options := splitTag(f)
		all = append(all, Field{
			Name: cmp.Or(name, f.Name), Type: f.Type, Index: at, Required: f.Tag.Get("wproto") == "required",
			tagged: name != "", omitZero: slices.Contains(options, "omitzero"), quoted: slices.Contains(options, "string"),
		})
	}
	return all
}

// embeds reports whether f is a struct whose members count as those of the struct that holds it.
func embeds(f reflect.StructField) bool {
	name, options := splitTag(f)
	return name == "" && pointee(f.Type).Kind() == reflect.Struct && (f.Anonymous || f.IsExported() && slices.Contains(options, "embed"))
}

func splitTag(f reflect.StructField) (name string, options []string) {
	parts := strings.Split(f.Tag.Get("json"), ",")
	return parts[0], parts[1:]
}

// pointee returns what t points to, or else t.
func pointee(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// findField returns the index of the field that a member fills, or -1. An exact name wins over one in another case.
func findField(fields []Field, name string) int {
	exact := slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
	if exact >= 0 {
		return exact
	}
	return slices.IndexFunc(fields, func(f Field) bool { return strings.EqualFold(f.Name, name) })
}
