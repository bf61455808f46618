package jobfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/google/renameio/v2"
)

// journalSlack is how many bytes of outcomes that have since been written a journal may always hold.
const journalSlack = 16 << 20

// journal is the file beside the results. Its first line is their plan. The others are outcomes that had to wait for
// their turn, in no order; those that the results have too are spent. It is not safe for concurrent use.
type journal struct {
	path string
	mode fs.FileMode
	head []byte // the plan

	file    *os.File
	size    int64
	waiting map[int64]span // by input line
	live    int64          // bytes of those
}

// span is where a line is in a file.
type span struct{ offset, length int64 }

// open opens the file for load, and returns its first line.
func (j *journal) open() ([]byte, error) {
	var err error
	j.file, err = os.Open(j.path)
	if err != nil {
		return nil, err
	}
	j.head, err = bufio.NewReader(j.file).ReadBytes('\n')
	if errors.Is(err, io.EOF) {
		err = nil
	}
	j.size, _ = j.file.Seek(0, io.SeekEnd) // a file that can be read has an end
	return j.head, err
}

func (j *journal) hasOutcomes() bool { return j.size > int64(len(j.head)) }

// load finds the outcomes after the first line that are not spent, and adds them to w.
func (j *journal) load(w *Written) error {
	start := int64(len(j.head))
	_, err := eachOutcome(io.NewSectionReader(j.file, start, j.size-start), 2, func(o stored) error {
		if !w.has(o.line) && !w.waiting[o.line] {
			w.waiting[o.line] = true
			w.count(o)
			j.waiting[o.line] = span{start + o.offset, o.length}
			j.live += o.length
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", j.path, err)
	}
	return nil
}

func (j *journal) add(line int64, outcome []byte) error {
	_, err := j.file.WriteAt(outcome, j.size)
	if err != nil {
		return err
	}
	at := span{j.size, int64(len(outcome))}
	j.waiting[line] = at
	j.size += at.length
	j.live += at.length
	return nil
}

// appendTo appends the outcome that waits for a line of input. After an error, dst is as it was.
func (j *journal) appendTo(dst []byte, line int64) ([]byte, error) {
	at := j.waiting[line]
	longer := slices.Grow(dst, int(at.length))[:len(dst)+int(at.length)]
	_, err := j.file.ReadAt(longer[len(dst):], at.offset)
	if err != nil {
		return dst, err
	}
	return longer, nil
}

// spend notes that the results have the line's outcome.
func (j *journal) spend(line int64) {
	j.live -= j.waiting[line].length
	delete(j.waiting, line)
}

func (j *journal) spent() int64 { return j.size - int64(len(j.head)) - j.live }

// rewrite replaces the file, in one step, with one that has nothing spent. After an error the journal is as it was.
func (j *journal) rewrite() error {
	next, err := renameio.NewPendingFile(j.path, renameio.WithStaticPermissions(j.mode))
	if err != nil {
		return err
	}
	defer func() { _ = next.Cleanup() }() // does nothing once it has replaced the file
	out := bufio.NewWriterSize(next, bufferSize)
	_, _ = out.Write(j.head) // Flush reports it
	size, moved := int64(len(j.head)), make(map[int64]span, len(j.waiting))
	for line, at := range j.waiting {
		_, err = io.CopyN(out, io.NewSectionReader(j.file, at.offset, at.length), at.length)
		if err != nil {
			return err
		}
		moved[line] = span{size, at.length}
		size += at.length
	}
	err = out.Flush()
	if err != nil {
		return err
	}
	err = next.CloseAtomicallyReplace()
	if err != nil {
		return err
	}
	file, err := os.OpenFile(j.path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	j.close()
	j.file, j.size, j.waiting = file, size, moved
	return nil
}

func (j *journal) close() {
	j.file.Close() // harmless if it is nil
}
