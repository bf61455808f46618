package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jobfile"
	"github.com/wproto/wproto/protocol"
)

// members is params by name, gathered from JSON, --arg and --blob.
type members map[string]any

// ambiguous is the value of an --arg that reads both as JSON and as text.
type ambiguous struct {
	text string
	json wproto.Payload
}

func newMembers(params wproto.Payload) (members, error) {
	var given map[string]wproto.Payload
	if params.JSON()[0] == '[' {
		return nil, errors.New("--arg and --blob add a parameter by name, so JSON must be an object")
	} else if err := params.Decode(&given); err != nil {
		return nil, err
	}
	m := members{}
	for name, value := range given {
		m[name] = value
	}
	return m, nil
}

func (m members) add(name string, value any) error {
	if _, taken := m[name]; taken {
		return fmt.Errorf("the parameter %q is given twice", name)
	}
	m[name] = value
	return nil
}

// addArgs adds a member for each NAME=VALUE or NAME:=JSON.
func (m members) addArgs(flags []string) error {
	for _, flag := range flags {
		name, text, found := strings.Cut(flag, "=")
		name, isJSON := strings.CutSuffix(name, ":")
		if !found || name == "" {
			return fmt.Errorf("--arg takes NAME=VALUE or NAME:=JSON, not %q", flag)
		} else if !utf8.ValidString(flag) {
			return fmt.Errorf("--arg %q is not UTF-8; --blob passes bytes", flag)
		}
		var json wproto.Payload
		var value any = text
		err := json.UnmarshalJSON([]byte(text))
		switch {
		case isJSON && err != nil:
			return fmt.Errorf("--arg %s: the value after := is not JSON: %w", name, err)
		case isJSON:
			value = json
		case err == nil:
			value = ambiguous{text, json}
		}
		if err := m.add(name, value); err != nil {
			return err
		}
	}
	return nil
}

// unsettled reports whether any member is ambiguous.
func (m members) unsettled() bool {
	for _, value := range m {
		if _, ok := value.(ambiguous); ok {
			return true
		}
	}
	return false
}

// settle makes each ambiguous member text if the method declares a string there, and otherwise JSON.
func (m members) settle(method string, methods []protocol.Method) {
	for name, value := range m {
		if both, ok := value.(ambiguous); ok {
			m[name] = both.json
			if takesText(declaredType(methods, method, name)) {
				m[name] = both.text
			}
		}
	}
}

// declaredType prefers the exact name, and then, as a Go worker does, one in another case.
func declaredType(methods []protocol.Method, method, name string) (declared string) {
	if i := slices.IndexFunc(methods, func(m protocol.Method) bool { return m.Name == method }); i >= 0 {
		for _, param := range methods[i].Params {
			if param.Name == name {
				return param.Type
			} else if strings.EqualFold(param.Name, name) {
				declared = param.Type
			}
		}
	}
	return declared
}

var (
	wrappedUnion = regexp.MustCompile(`^(?:typing\.)?(?:Optional|Union)\[(.*)\]$`)
	stringMember = regexp.MustCompile(`(?:^|[|,]) *[?*]?(?:str|string) *(?:$|[|,])`)
)

// takesText says whether a type, as PHP, Go, Python or TypeScript writes it, is a string or a union with one.
func takesText(declared string) bool {
	var outer strings.Builder // without what is in brackets, since a list of strings is no string
	depth := 0
	for _, r := range wrappedUnion.ReplaceAllString(declared, "$1") {
		if strings.ContainsRune("])>}", r) {
			depth--
		}
		if depth == 0 {
			outer.WriteRune(r)
		}
		if strings.ContainsRune("[(<{", r) {
			depth++
		}
	}
	return stringMember.MatchString(outer.String())
}

// argParams reads call's JSON argument, for which - means stdin.
func argParams(arg string, blobs []string, limit int) (params wproto.Payload, err error) {
	data := []byte(arg)
	if arg == "-" {
		if slices.ContainsFunc(blobs, func(blob string) bool { _, file, _ := strings.Cut(blob, "="); return file == "-" }) {
			return params, errors.New("the params and a --blob cannot share stdin")
		}
		data, err = io.ReadAll(io.LimitReader(os.Stdin, int64(max(limit, limit+1))))
		if err != nil {
			return params, failure(fmt.Errorf("cannot read the params: %w", err))
		}
		if len(data) > limit {
			return params, failure(fmt.Errorf("the params are over the line limit of %d bytes", limit))
		}
	}
	params, bad := jobfile.JSONParams(data)
	if bad != nil {
		return params, bad
	}
	return params, nil
}
