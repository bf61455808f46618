package jobfile

import (
	"sync"

	"github.com/wproto/wproto"
)

// entry is a line of input, from when it is read until its outcome is passed on.
type entry struct {
	number  int64
	end     int64         // offset of the next line
	refusal *wproto.Error // the outcome of a line that is not a job
	earlier bool          // its outcome is in the journal from an earlier run, so no job runs

	job      *wproto.Job // nil unless one was accepted
	cutShort CutShort
	seen     bool // a sweep has found the job done
	stands   bool // and a later one has put its outcome in the journal
}

// window holds the entries of a Map by their index in it. Its methods are safe for concurrent use.
type window struct {
	mu      sync.Mutex
	next    int
	entries map[int]entry
}

func (w *window) add(e entry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.entries[w.next] = e
	w.next++
}

func (w *window) take(index int) entry {
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.entries[index]
	delete(w.entries, index)
	return e
}

// sweep calls save, with mu held, for each job that was already done at the last sweep and is not saved yet. While
// outcomes flow, there is none.
func (w *window) sweep(save func(Outcome) bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for index, e := range w.entries {
		if e.job == nil || e.stands {
			continue
		}
		outcome, done := e.job.Outcome()
		if !done {
			continue
		}
		if e.seen {
			e.stands = save(Outcome{Outcome: outcome, entry: e})
		}
		e.seen = true
		w.entries[index] = e
	}
}
