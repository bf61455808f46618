package main

import (
	"bytes"
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

const placeholder = "{}"

// commandParams puts a line in place of each {} in a command, or after it if there is none.
func commandParams(template wproto.Command) paramsParser {
	if !slices.ContainsFunc(template.Args, func(arg string) bool { return strings.Contains(arg, placeholder) }) {
		template.Args = append(slices.Clone(template.Args), placeholder)
	}
	return func(data []byte) (wproto.Payload, *wproto.Error) {
		if !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0 {
			return wproto.Payload{}, peer.Errorf(protocol.CodeParse, "the line is not UTF-8, or holds a NUL byte")
		}
		command, line := template, string(data)
		command.Args = make([]string, len(template.Args))
		for i, arg := range template.Args {
			command.Args[i] = strings.ReplaceAll(arg, placeholder, line)
		}
		params, err := protocol.Encode(command)
		if err != nil {
			return params, peer.AsError(err, protocol.CodeInvalidParams)
		}
		return params, nil
	}
}

// appendCommand appends map's line for a command, without its closing brace.
func appendCommand(dst []byte, line int64, outcome wproto.Outcome, stdout, stderr []byte) []byte {
	dst = appendStatus(dst, line, outcome)
	if e := outcome.Error; e == nil {
		dst = append(dst, `,"exit_code":0`...)
	} else {
		if e.ExitCode != nil {
			dst = strconv.AppendInt(append(dst, `,"exit_code":`...), int64(*e.ExitCode), 10)
		}
		brief := *e
		brief.Stderr = "" // all of it follows
		dst = appendError(dst, &brief)
	}
	return appendPrinted(appendPrinted(dst, "stdout", stdout), "stderr", stderr)
}

// appendPrinted appends a member that holds text, or under another name one that holds base64.
func appendPrinted(dst []byte, name string, data []byte) []byte {
	if dst = append(append(dst, `,"`...), name...); utf8.Valid(data) {
		return jsonx.AppendString(append(dst, `":`...), string(data))
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), data), '"')
}
