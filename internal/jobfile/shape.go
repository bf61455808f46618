package jobfile

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// lookahead is how far a JSON value has to go on, past its first line, to count as a document.
const lookahead = 1 << 20

// checkShape refuses input that does not have a job on each line, given its first line that is not blank. What it
// reads of the later lines, it puts back.
func (in *input) checkShape(first []byte) error {
	if in.ended && bytes.ContainsRune(bytes.TrimSpace(first), '\r') && (!in.json || !json.Valid(first)) {
		return fmt.Errorf(`line %d ends in CR alone, but map reads LF or CRLF: convert it with tr '\r' '\n'`, in.number)
	}
	if !in.json {
		return nil
	}
	var seen bytes.Buffer
	rest := &io.LimitedReader{R: io.TeeReader(in.reader, &seen), N: lookahead}
	if in.ended {
		rest.R = &bytes.Reader{} // a terminal would wait for more
	}
	defer func() {
		if seen.Len() > 0 {
			in.reader = bufio.NewReaderSize(io.MultiReader(&seen, in.reader), bufferSize)
		}
	}()

	first = bytes.TrimSpace(first)
	cause, cure := "JSON that spans several lines", "convert it with jq -c ."
	if bytes.HasPrefix(first, []byte("[")) {
		cause, cure = "a JSON array that spans several lines", "for a job per element, convert it with jq -c '.[]'"
	}
	switch {
	case isListOfObjects(first):
		_, err := json.NewDecoder(rest).Token()
		if !errors.Is(err, io.EOF) {
			return nil
		}
		cause = "one JSON array of objects"
		cure = "for a job per element, convert it with jq -c '.[]' (for a single job, name its params or use wproto call)"
	case !spansLines(first, rest):
		return nil
	}
	return fmt.Errorf("line %d starts %s, but map reads JSON Lines, with one job's params on each line: %s", in.number, cause, cure)
}

func isListOfObjects(line []byte) bool {
	var list []json.RawMessage
	return bytes.HasPrefix(line, []byte("[")) && json.Unmarshal(line, &list) == nil && len(list) > 1 &&
		!slices.ContainsFunc(list, func(element json.RawMessage) bool { return element[0] != '{' })
}

// spansLines tells the start of a longer value from a line that is whole, or merely broken.
func spansLines(first []byte, rest *io.LimitedReader) bool {
	if string(first) == "[" || string(first) == "{" {
		return true
	}
	if json.Valid(first) || len(first) == 0 {
		return false
	}
	err := json.NewDecoder(io.MultiReader(bytes.NewReader(first), bytes.NewReader([]byte("\n")), rest)).Decode(new(json.RawMessage))
	return err == nil && rest.N < lookahead || errors.Is(err, io.ErrUnexpectedEOF) && rest.N == 0
}
