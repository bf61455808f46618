package jobfile

import "bytes"

// Write appends whole lines, as [Run.Append] makes them, to the file.
func (r *Results) Write(lines []byte) (int, error) {
	err := r.store(func() error {
		_, err := r.file.Write(lines)
		if err != nil || len(r.journal.waiting) == 0 {
			return err
		}
		for line := range bytes.Lines(lines) {
			number, _ := parseOutcome(line)
			r.journal.spend(number)
		}
		if r.journal.spent() > max(journalSlack, r.journal.live) {
			return r.compact()
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	return len(lines), nil
}

// Finish puts what was stored on disk, and returns the first failure of the run.
func (r *Results) Finish() error {
	return r.store(func() error {
		if r.journal.hasOutcomes() {
			return r.compact()
		}
		return r.file.Sync()
	})
}

// save keeps the outcome for a line of input in the journal, until it is written.
func (r *Results) save(line int64, outcome []byte) {
	_ = r.store(func() error { return r.journal.add(line, outcome) }) // Finish returns it
}

// appendSaved appends what was saved for a line of input.
func (r *Results) appendSaved(dst []byte, line int64) []byte {
	_ = r.store(func() (err error) { // Finish returns it
		dst, err = r.journal.appendTo(dst, line)
		return err
	})
	return dst
}

// store takes a step with mu held, unless one has failed. It returns the first failure.
func (r *Results) store(step func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.err != nil {
		return r.err
	}
	r.err = step()
	if r.err != nil {
		r.Broken()
	}
	return r.err
}
