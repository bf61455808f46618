package jobfile

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// paramsParser turns what the user wrote into one job's params, and keeps no reference to it.
type paramsParser func([]byte) (wproto.Payload, *wproto.Error)

// JSONParams reads a JSON object or array.
func JSONParams(data []byte) (params wproto.Payload, _ *wproto.Error) {
	if err := params.UnmarshalJSON(data); err != nil {
		return params, wire.Errorf(protocol.CodeParse, "params are not JSON: %v", err)
	}
	if first := params.JSON()[0]; first != '{' && first != '[' {
		return params, wire.Errorf(protocol.CodeInvalidParams, "invalid params: must be an object or an array, not %.40s", params)
	}
	return params, nil
}

// textParams passes plain text as the parameter of that name.
func textParams(name string) paramsParser {
	return func(data []byte) (wproto.Payload, *wproto.Error) {
		if !utf8.Valid(data) {
			return wproto.Payload{}, wire.Errorf(protocol.CodeParse, "the line is not UTF-8")
		}
		return JSONParams(append(jsonx.AppendString(append(jsonx.AppendString([]byte{'{'}, name), ':'), string(data)), '}'))
	}
}

const placeholder = "{}"

// commandParams puts a line in place of each {} in a command, or after it if there is none.
func commandParams(template wproto.Command) paramsParser {
	if !slices.ContainsFunc(template.Args, func(arg string) bool { return strings.Contains(arg, placeholder) }) {
		template.Args = append(slices.Clone(template.Args), placeholder)
	}
	return func(data []byte) (wproto.Payload, *wproto.Error) {
		if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			return wproto.Payload{}, wire.Errorf(protocol.CodeParse, "the line is not UTF-8, or holds a NUL byte")
		}
		command, line := template, string(data)
		command.Args = make([]string, len(template.Args))
		for i, arg := range template.Args {
			command.Args[i] = strings.ReplaceAll(arg, placeholder, line)
		}
		params, err := protocol.Encode(command)
		if err != nil {
			return params, wire.AsError(err, protocol.CodeInvalidParams)
		}
		return params, nil
	}
}
