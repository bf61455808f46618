package jobfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/wproto/wproto"
)

// Written is the set of input lines that have an outcome in a file. Only jobs that were under way when a run ended
// leave gaps, so its size does not grow with the file. The zero value is empty.
type Written struct {
	Jobs, Incomplete int64 // how many outcomes there are, and how many of them are errors

	last int64
	gaps map[int64]bool
}

func (w *Written) has(line int64) bool { return line <= w.last && !w.gaps[line] }

// readWritten reads an output file beside its input. It also returns the size of the file's whole lines.
func readWritten(output io.Reader, in *input) (w Written, size int64, _ error) {
	w.gaps = map[int64]bool{}
	reader := bufio.NewReaderSize(output, bufferSize)
	for {
		data, err := reader.ReadSlice('\n')
		line, completed := parseOutcome(data)
		length := len(data)
		for errors.Is(err, bufio.ErrBufferFull) {
			data, err = reader.ReadSlice('\n')
			length += len(data)
		}
		if errors.Is(err, io.EOF) {
			return w, size, nil
		} else if err != nil {
			return w, 0, err
		}
		// The end of a long line may come in a piece of its own.
		if line < 1 || len(data) > 1 && data[len(data)-2] != '}' {
			return w, 0, fmt.Errorf("its line %d is not an outcome", w.Jobs+1)
		}
		if !w.add(line, in) {
			if in.err != nil {
				return w, 0, in.err
			}
			return w, 0, fmt.Errorf("its line %d is for input line %d, which is no job or has an outcome already", w.Jobs+1, line)
		}
		size += int64(length)
		if w.Jobs++; !completed {
			w.Incomplete++
		}
	}
}

// add reads in as far as line, and reports whether that is a job without an outcome so far.
func (w *Written) add(line int64, in *input) bool {
	for w.last < line {
		if _, ok := in.next(); !ok {
			return false
		}
		if w.last = in.at.number; w.last == line {
			return true
		}
		w.gaps[w.last] = true
	}
	defer delete(w.gaps, line)
	return w.gaps[line]
}

// parseOutcome reads what appendStatus wrote. For anything else, line is 0.
func parseOutcome(data []byte) (line int64, completed bool) {
	data, hasLine := bytes.CutPrefix(data, []byte(`{"line":`))
	number, status, hasStatus := bytes.Cut(data, []byte(`,"status":"`))
	line, err := strconv.ParseInt(string(number), 10, 64)
	if !hasLine || !hasStatus || err != nil {
		return 0, false
	}
	return line, bytes.HasPrefix(status, []byte(wproto.Completed+`"`))
}
