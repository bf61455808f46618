package chaos

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"
)

// ledger is the file to which handlers append what they do, so its lines are in the order of events.
type ledger struct {
	path   string
	offset int64
	served map[int]int // jobs that each worker has started, by its token
}

// start is one line of the ledger. The two pids differ for a job in a fork. Both are 0 in the line with which a job that
// lingers marks its end.
type start struct{ id, attempt, worker, process, token int }

func newLedger(t *testing.T, dir string) *ledger {
	l := &ledger{path: filepath.Join(dir, "ledger"), served: map[int]int{}}
	require.NoError(t, os.WriteFile(l.path, nil, 0o600))
	return l
}

// read returns the lines that have been added since the last call.
func (l *ledger) read(t *testing.T) []start {
	file, err := os.Open(l.path)
	require.NoError(t, err)
	defer file.Close()
	_, err = file.Seek(l.offset, io.SeekStart)
	require.NoError(t, err)
	data, err := io.ReadAll(file)
	require.NoError(t, err)
	l.offset += int64(len(data))

	lines := make([]start, 0, bytes.Count(data, []byte("\n")))
	for line := range bytes.Lines(data) {
		at, whole := parseStart(line)
		if whole {
			lines = append(lines, at)
		}
	}
	return lines
}

// parseStart takes five numbers, each followed by a space. A kill can cut a write short where it crosses a page, so
// handlers write a line's LF first, and a line with less counts as a start that did not happen.
func parseStart(line []byte) (at start, whole bool) {
	for _, field := range []*int{&at.id, &at.attempt, &at.worker, &at.process, &at.token} {
		number, rest, found := bytes.Cut(line, []byte(" "))
		n, err := strconv.Atoi(string(number))
		if err != nil || !found {
			return at, false
		}
		*field, line = n, rest
	}
	return at, true
}

// readLedger gives each card its starts, and checks what needs no outcome.
func (r *round) readLedger() {
	for _, at := range r.ledger.read(r.t) {
		c := r.card(at.id)
		if c == nil {
			r.fault(nil, "a job of an earlier round ran after that was over: %+v", at)
			continue
		}
		for _, before := range c.starts {
			if before.attempt > at.attempt {
				r.fault(c, "was still running attempt %d when attempt %d had started", at.attempt, before.attempt)
			}
			if before.attempt == at.attempt && at.worker != 0 {
				r.fault(c, "started twice")
			}
		}
		if at.worker == 0 {
			continue
		}
		c.starts = append(c.starts, at)
		if c.named || r.recycle == 0 {
			continue
		}
		r.ledger.served[at.token]++
		switch r.ledger.served[at.token] {
		case r.recycle * 3 / 4: // a worker's own limit is up to a fifth lower, and counts the jobs that it refuses
			r.seen.add(plain, plain.aim)
		case r.recycle + 1:
			r.fault(c, "was one more than the %d jobs that its worker may run", r.recycle)
		}
	}
}
