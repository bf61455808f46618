package jobfile

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
)

// Target names a file for the outcomes. One that has some already is refused, unless Resume or Overwrite is set.
type Target struct {
	Path              string
	Resume, Overwrite bool
}

// Results is a locked output file that ends with a whole line, its journal, and the input that they belong to.
type Results struct {
	Written Written  // what they hold already
	Source  *os.File // the input, as a regular file
	// Broken, which must be set before a Run starts, is called at the first failure to store an outcome. Locks are held, so it
	// must not block or use the Results.
	Broken func()

	id          string
	copied      bool  // Source is a temporary copy
	start, size int64 // of the input within Source

	mu      sync.Mutex // guards the rest
	file    *os.File   // appends
	journal journal
	err     error // the first failure, after which nothing more is stored
}

// Open makes the file ready for the outcomes of input. It changes no results unless it succeeds. The caller must Close
// the Results, and still owns input.
func (t Target) Open(input *os.File, s *Spec) (*Results, error) {
	_, err := os.Stat(t.Path)
	isNew := errors.Is(err, fs.ErrNotExist)
	file, err := os.OpenFile(t.Path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return nil, err
	}
	r := &Results{Source: input, file: file, journal: journal{path: t.Path + journalSuffix, waiting: map[int64]span{}}}
	err = r.prepare(t, s, isNew)
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Results) prepare(t Target, s *Spec, isNew bool) error {
	info, err := r.lock()
	if err != nil {
		return err
	}
	r.journal.mode = info.Mode().Perm() | 0o600 // it is as private as the results
	if isNew {
		_ = os.Remove(r.journal.path) // its outcomes went with the file; rewrite reports what is in the way
	}
	head, unread := r.journal.open()
	switch {
	case t.Resume || t.Overwrite:
	case info.Size() > 0:
		return fmt.Errorf("%s is not empty: add --resume to carry on, or --overwrite to start again", t.Path)
	case r.journal.hasOutcomes():
		return fmt.Errorf("%s has outcomes for %s: add --resume to carry on, or --overwrite to start again", r.journal.path, t.Path)
	}
	err = r.pinInput()
	if err != nil {
		return fmt.Errorf("cannot read the input: %w", err)
	}
	plan, err := s.plan(r.Input())
	if err != nil {
		return fmt.Errorf("cannot read the input: %w", err)
	}
	in := newInput(r.Input(), s.format())
	defer in.stop()

	id, mismatch := plan.match(r.journal.path, head)
	if unread != nil {
		mismatch = fmt.Errorf("nothing says what input it came from: %w", unread)
	}
	// A run that left no outcome is resumed too, if it matches, for the sake of the jobs that it left on a queue.
	empty := info.Size() == 0 && !r.journal.hasOutcomes()
	if !t.Resume || empty && mismatch != nil {
		in.next()
		if in.err != nil {
			return fmt.Errorf("cannot read the input: %w", in.err)
		}
		return r.keep(0, plan)
	}
	size, err := int64(0), mismatch
	if err == nil {
		r.Written, size, err = readWritten(r.file, in)
	}
	if err == nil {
		err = r.journal.load(&r.Written)
	}
	if err != nil {
		return fmt.Errorf("cannot resume %s: %w; to start again, use --overwrite or another --output", t.Path, err)
	}
	plan.ID = id
	return r.keep(size, plan)
}

// keep cuts the file to size and then saves the plan. In this order, a kill never leaves old results beside a new plan.
func (r *Results) keep(size int64, p plan) error {
	r.id, r.journal.head = p.ID, p.line()
	err := r.file.Truncate(size)
	if err != nil {
		return err
	}
	return r.compact()
}

// compact drops the journal's spent outcomes, once the file has them on disk.
func (r *Results) compact() error {
	err := r.file.Sync()
	if err != nil {
		return err
	}
	err = r.journal.rewrite()
	if err != nil {
		return fmt.Errorf("cannot save %s: %w", r.journal.path, err)
	}
	return nil
}

// lock claims the file until it is closed or the process dies.
func (r *Results) lock() (fs.FileInfo, error) {
	name := r.file.Name()
	err := syscall.Flock(int(r.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	if errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another wproto map is writing %s", name)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock %s: %w", name, err)
	}
	info, err := r.file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("--output takes a regular file, and %s is not one", name)
	}
	source, err := r.Source.Stat()
	if err == nil && os.SameFile(info, source) {
		return nil, fmt.Errorf("%s is both the input and the output", name)
	}
	return info, nil
}

// pinInput makes the input one that can be read several times, and that ends where it ends now.
func (r *Results) pinInput() error {
	info, err := r.Source.Stat()
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		r.start, err = r.Source.Seek(0, io.SeekCurrent)
		r.size = info.Size() - r.start
		return err
	}
	temporary, err := os.CreateTemp(filepath.Dir(r.file.Name()), ".wproto-input-")
	if err != nil {
		return err
	}
	stream := r.Source
	r.Source, r.copied = temporary, true
	err = os.Remove(temporary.Name())
	if err != nil {
		return err
	}
	r.size, err = io.Copy(temporary, stream)
	return err
}

// Input reads the input from its start.
func (r *Results) Input() io.Reader { return io.NewSectionReader(r.Source, r.start, r.size) }

// Close releases the files and the lock.
func (r *Results) Close() {
	r.journal.close()
	r.file.Close()
	if r.copied {
		r.Source.Close()
	}
}
