package jobfile

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/wproto/wproto"
)

// Written is the set of input lines that earlier runs have outcomes for. Only jobs that were under way when a run ended
// leave gaps or wait, so its size does not grow with the file. The zero value is empty.
type Written struct {
	Jobs, Incomplete int64 // how many outcomes there are, and how many of them are errors

	last    int64
	gaps    map[int64]bool
	waiting map[int64]bool // these are in the journal, and not in the results yet
}

// has says that the results have the line's outcome.
func (w *Written) has(line int64) bool { return line <= w.last && !w.gaps[line] }

func (w *Written) count(o stored) {
	w.Jobs++
	if !o.completed {
		w.Incomplete++
	}
}

// readWritten reads an output file beside its input. It also returns the size of the file's whole lines.
func readWritten(output io.Reader, in *input) (Written, int64, error) {
	w := Written{gaps: map[int64]bool{}, waiting: map[int64]bool{}}
	size, err := eachOutcome(output, 1, func(o stored) error {
		added := w.add(o.line, in)
		if !added {
			return cmp.Or(in.err, fmt.Errorf("its line %d is for input line %d, which is no job or has an outcome already", w.Jobs+1, o.line))
		}
		w.count(o)
		return nil
	})
	return w, size, err
}

// stored is an outcome in a file.
type stored struct {
	span
	line      int64 // of the input
	completed bool
}

// eachOutcome calls use for each whole line of a file, and returns their size. Errors count the lines from first.
func eachOutcome(file io.Reader, first int64, use func(stored) error) (size int64, _ error) {
	reader := bufio.NewReaderSize(file, bufferSize)
	for number := first; ; number++ {
		data, err := reader.ReadSlice('\n')
		o := stored{span: span{size, int64(len(data))}}
		o.line, o.completed = parseOutcome(data)
		for errors.Is(err, bufio.ErrBufferFull) {
			data, err = reader.ReadSlice('\n')
			o.length += int64(len(data))
		}
		if errors.Is(err, io.EOF) {
			return size, nil
		} else if err != nil {
			return 0, err
		}
		// The end of a long line may come in a piece of its own.
		if o.line < 1 || len(data) > 1 && data[len(data)-2] != '}' {
			return 0, fmt.Errorf("its line %d is not an outcome", number)
		}
		err = use(o)
		if err != nil {
			return 0, err
		}
		size += o.length
	}
}

// add reads in as far as line, and reports whether that is a job without an outcome so far.
func (w *Written) add(line int64, in *input) bool {
	for w.last < line {
		_, ok := in.next()
		if !ok {
			return false
		}
		w.last = in.number
		if w.last == line {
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
