package spawner

import (
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

const (
	suggestion = "; did you mean "
	// longestTypo bounds the names that are compared, since that takes quadratic time.
	longestTypo = 100
)

// suggest returns an unknown method's error with the nearest listed name added, if one is near.
func suggest(e *wproto.Error, name string, methods []protocol.Method) *wproto.Error {
	if len(name) > longestTypo || strings.Contains(e.Message, suggestion) { // a pool behind this one has done it
		return e
	}
	nearest, least := "", max(2, len(name)/3)+1
	for _, method := range methods {
		if method.Name == name { // the error is that of a nested job
			return e
		}
		if len(method.Name) > longestTypo {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(method.Name))
		if distance < min(least, max(len(name), len(method.Name))) { // names with nothing in common are not near
			nearest, least = method.Name, distance
		}
	}
	if nearest == "" {
		return e
	}
	hinted := *e
	hinted.Message += suggestion + nearest + "?"
	return &hinted
}
