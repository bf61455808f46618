package conformance

import (
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// decode parses text that is known to be JSON, and keeps the spelling of its numbers.
func decode(text string) (value any) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		panic(fmt.Sprintf("conformance: %v in %s", err, text))
	}
	return value
}

// is reports whether the message fits a pattern, as cases/README.md defines them.
func (m *message) is(pattern string) bool {
	want := decode(pattern)
	wants, batch := want.([]any)
	if !batch {
		return matches(want, m.value, false)
	}
	replies, ok := m.value.([]any)
	replies = slices.Clone(replies)
	for _, want := range wants {
		i := slices.IndexFunc(replies, func(reply any) bool { return matches(want, reply, false) })
		if i < 0 {
			return false
		}
		replies = slices.Delete(replies, i, i+1)
	}
	return ok && len(replies) == 0
}

// matches compares values. An object may have members that want lacks, unless exact is set.
func matches(want, got any, exact bool) bool {
	switch want := want.(type) {
	case map[string]any:
		object, ok := got.(map[string]any)
		for key, member := range want {
			value, present := object[key]
			if present == (member == "<absent>") || present && !matches(member, value, exact || key == "result" || key == "value") {
				return false
			}
		}
		return ok && (!exact || len(object) == len(want))
	case []any:
		array, ok := got.([]any)
		return ok && slices.EqualFunc(want, array, func(w, g any) bool { return matches(w, g, exact) })
	case json.Number:
		number, ok := got.(json.Number)
		if !ok || isInteger(want) || isInteger(number) {
			return number == want
		}
		a, _ := want.Float64()
		b, err := number.Float64()
		return err == nil && a == b
	case string:
		return matchesString(want, got)
	}
	return want == got
}

func matchesString(want string, got any) bool {
	name, arg, _ := strings.Cut(strings.TrimSuffix(want, ">"), " ")
	switch name {
	case "<any":
		return true
	case "<integer":
		number, ok := got.(json.Number)
		return ok && isInteger(number)
	case "<has":
		text, ok := got.(string)
		return ok && strings.Contains(text, arg)
	case "<depth":
		return depth(got) <= must(strconv.Atoi(arg))
	case "<either":
		return slices.ContainsFunc(strings.Fields(arg), func(choice string) bool { return matches(decode(choice), got, true) })
	case "<blob":
		data, ok := got.(blob)
		return ok && hex.EncodeToString([]byte(data)) == arg
	}
	return got == want
}

func isInteger(n json.Number) bool { return !strings.ContainsAny(string(n), ".eE") }

// depth returns how deep arrays and objects nest in a value.
func depth(value any) int {
	var members []any
	switch v := value.(type) {
	case []any:
		members = v
	case map[string]any:
		members = slices.Collect(maps.Values(v))
	default:
		return 0
	}
	deepest := 0
	for _, member := range members {
		deepest = max(deepest, depth(member))
	}
	return deepest + 1
}
