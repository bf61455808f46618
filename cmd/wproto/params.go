package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

// paramsParser turns what the user wrote into one job's params, and keeps no reference to it.
type paramsParser func([]byte) (wproto.Payload, *wproto.Error)

// jsonParams reads a JSON object or array.
func jsonParams(data []byte) (params wproto.Payload, _ *wproto.Error) {
	if err := params.UnmarshalJSON(data); err != nil {
		return params, peer.Errorf(protocol.CodeParse, "params are not JSON: %v", err)
	}
	if first := params.JSON()[0]; first != '{' && first != '[' {
		return params, peer.Errorf(protocol.CodeInvalidParams, "invalid params: must be an object or an array, not %.40s", params)
	}
	return params, nil
}

// argParams reads call's JSON argument, for which - means stdin.
func argParams(arg string, blobs []string, limit int) (params wproto.Payload, err error) {
	data := []byte(arg)
	if arg == "-" {
		if slices.ContainsFunc(blobs, func(blob string) bool { _, file, _ := strings.Cut(blob, "="); return file == "-" }) {
			return params, errors.New("the params and a --blob cannot share stdin")
		}
		if data, err = io.ReadAll(io.LimitReader(os.Stdin, int64(max(limit, limit+1)))); err != nil {
			return params, failure(fmt.Errorf("cannot read the params: %w", err))
		}
		if len(data) > limit {
			return params, failure(fmt.Errorf("the params are over the line limit of %d bytes", limit))
		}
	}
	params, bad := jsonParams(data)
	if bad != nil {
		return params, bad
	}
	return params, nil
}

// textParams passes plain text as the parameter of that name.
func textParams(name string) paramsParser {
	return func(data []byte) (wproto.Payload, *wproto.Error) {
		if !utf8.Valid(data) {
			return wproto.Payload{}, peer.Errorf(protocol.CodeParse, "the line is not UTF-8")
		}
		return jsonParams(append(jsonx.AppendString(append(jsonx.AppendString([]byte{'{'}, name), ':'), string(data)), '}'))
	}
}
