package jobfile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// Target names a file for the outcomes. One that is not empty is refused, unless Resume or Overwrite is set.
type Target struct {
	Path              string
	Resume, Overwrite bool
}

// Results is a locked output file that ends with a whole line, and the input that it belongs to.
type Results struct {
	File    *os.File // appends
	Written Written  // what it holds already
	Source  *os.File // the input, as a regular file

	copied      bool  // Source is a temporary copy
	start, size int64 // of the input within Source
}

// Open makes the file ready for the outcomes of input. It changes no results unless it succeeds. The caller must Close
// the Results, and still owns input.
func (t Target) Open(input *os.File, s *Spec) (_ *Results, err error) {
	r := &Results{Source: input}
	if r.File, err = os.OpenFile(t.Path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.Close()
		}
	}()
	size, err := r.lock()
	if err != nil {
		return nil, err
	}
	if size > 0 && !t.Resume && !t.Overwrite {
		return nil, fmt.Errorf("%s is not empty: add --resume to carry on, or --overwrite to start again", t.Path)
	}
	if err := r.pinInput(); err != nil {
		return nil, fmt.Errorf("cannot read the input: %w", err)
	}
	plan, err := s.plan(r.Input())
	if err != nil {
		return nil, fmt.Errorf("cannot read the input: %w", err)
	}
	in := newInput(r.Input(), s.format(), 0)
	defer in.stop()
	if size > 0 && t.Resume {
		if err = plan.matchSaved(t.Path + planSuffix); err == nil {
			r.Written, size, err = readWritten(r.File, in)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot resume %s: %w; to start again, use --overwrite or another --output", t.Path, err)
		}
		return r, r.File.Truncate(size)
	}
	if in.next(); in.err != nil {
		return nil, fmt.Errorf("cannot read the input: %w", in.err)
	}
	// In this order, a kill never leaves old results beside a new plan.
	if err := errors.Join(r.File.Truncate(0), r.File.Sync()); err != nil {
		return nil, err
	}
	return r, plan.save(t.Path + planSuffix)
}

// lock claims the file until it is closed or the process dies, and returns its size.
func (r *Results) lock() (size int64, _ error) {
	name := r.File.Name()
	if err := syscall.Flock(int(r.File.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return 0, fmt.Errorf("another wproto map is writing %s", name)
	} else if err != nil {
		return 0, fmt.Errorf("cannot lock %s: %w", name, err)
	}
	info, err := r.File.Stat()
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fmt.Errorf("--output takes a regular file, and %s is not one", name)
	}
	if source, err := r.Source.Stat(); err == nil && os.SameFile(info, source) {
		return 0, fmt.Errorf("%s is both the input and the output", name)
	}
	return info.Size(), nil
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
	stream := r.Source
	if r.Source, err = os.CreateTemp(filepath.Dir(r.File.Name()), ".wproto-input-"); err != nil {
		return err
	}
	r.copied = true
	if err := os.Remove(r.Source.Name()); err != nil {
		return err
	}
	r.size, err = io.Copy(r.Source, stream)
	return err
}

// Input reads the input from its start.
func (r *Results) Input() io.Reader { return io.NewSectionReader(r.Source, r.start, r.size) }

// Close releases the file and its lock.
func (r *Results) Close() {
	if r.File.Close(); r.copied {
		r.Source.Close()
	}
}
