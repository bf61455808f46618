package jobfile

import (
	"encoding/base64"
	"strconv"
	"unicode/utf8"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// appendLine appends the outcome's line of output, with its LF.
func (s *Spec) appendLine(dst []byte, o Outcome) []byte {
	var stdout, stderr []byte
	if s.captures() && o.entry.job != nil {
		stdout, stderr = o.entry.job.Output()
	}
	switch {
	case s.Command != nil:
		dst = appendCommand(dst, o.entry.number, o.Outcome, stdout, stderr)
	case s.Capture:
		dst = appendOutput(appendOutcome(dst, o.entry.number, o.Outcome), stdout, stderr)
	default:
		dst = appendOutcome(dst, o.entry.number, o.Outcome)
	}
	return append(dst, "}\n"...)
}

// appendOutcome appends the line for an outcome, without its closing brace.
func appendOutcome(dst []byte, line int64, outcome wproto.Outcome) []byte {
	dst = appendStatus(dst, line, outcome)
	if outcome.Error == nil {
		return append(append(dst, `,"result":`...), outcome.Result.JSON()...)
	}
	return appendError(dst, outcome.Error)
}

func appendStatus(dst []byte, line int64, outcome wproto.Outcome) []byte {
	dst = strconv.AppendInt(append(dst, `{"line":`...), line, 10)
	return append(append(append(dst, `,"status":"`...), outcome.Status()...), '"')
}

func appendError(dst []byte, e *wproto.Error) []byte {
	encoded, _ := protocol.Encode(wire.EncodeError(e)) // a reply's error always encodes
	return append(append(dst, `,"error":`...), encoded.JSON()...)
}

// appendOutput appends the members that hold a job's output.
func appendOutput(dst, stdout, stderr []byte) []byte {
	dst = base64.StdEncoding.AppendEncode(append(dst, `,"stdout":"`...), stdout)
	dst = base64.StdEncoding.AppendEncode(append(dst, `","stderr":"`...), stderr)
	return append(dst, '"')
}

// appendCommand appends the line for a command, without its closing brace.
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
	dst = append(append(dst, `,"`...), name...)
	if utf8.Valid(data) {
		return jsonx.AppendString(append(dst, `":`...), string(data))
	}
	return append(base64.StdEncoding.AppendEncode(append(dst, `_base64":"`...), data), '"')
}
