package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"
)

// outputFlags is the part of map's command line that names a file for the outcomes.
type outputFlags struct {
	path              string
	resume, overwrite bool
}

func addOutputFlags(cmd *cobra.Command) *outputFlags {
	o, f := &outputFlags{}, cmd.Flags()
	f.StringVar(&o.path, "output", "", "write the outcomes to `FILE`, in place of stdout")
	f.BoolVar(&o.resume, "resume", false, "run only the lines that have no outcome in the --output file yet")
	f.BoolVar(&o.overwrite, "overwrite", false, "discard what the --output file holds")
	return o
}

func (o *outputFlags) check(cmd *cobra.Command) error {
	switch {
	case o.resume && o.overwrite:
		return errors.New("--resume keeps the results and --overwrite discards them: give only one")
	case o.path == "-" || o.path == "" && cmd.Flags().Changed("output"):
		return errors.New("--output takes a file; leave it out for stdout")
	case o.path == "" && (o.resume || o.overwrite):
		return errors.New("--resume and --overwrite need --output FILE")
	}
	return nil
}

// resultFile is a locked output file that ends with a whole line, and the input that it belongs to.
type resultFile struct {
	file    *os.File
	written written

	source      *os.File // a regular file
	copied      bool     // source is a temporary copy
	start, size int64    // of the input within source
}

// open makes the output file ready for m's outcomes. It changes no results unless it succeeds.
func (o *outputFlags) open(input *os.File, m *mapping) (_ *resultFile, err error) {
	r := &resultFile{source: input}
	if r.file, err = os.OpenFile(o.path, os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o666); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	size, err := r.lock()
	if err != nil {
		return nil, err
	}
	if size > 0 && !o.resume && !o.overwrite {
		return nil, fmt.Errorf("%s is not empty: add --resume to carry on, or --overwrite to start again", o.path)
	}
	if err := r.pinInput(); err != nil {
		return nil, fmt.Errorf("cannot read the input: %w", err)
	}
	plan, err := m.plan(r.input())
	if err != nil {
		return nil, fmt.Errorf("cannot read the input: %w", err)
	}
	in := newInput(r.input(), m.format, 0)
	defer in.stop()
	if size > 0 && o.resume {
		if err = plan.matchSaved(o.path + planSuffix); err == nil {
			r.written, size, err = readWritten(r.file, in)
		}
		if err != nil {
			return nil, fmt.Errorf("cannot resume %s: %w; to start again, use --overwrite or another --output", o.path, err)
		}
		return r, r.file.Truncate(size)
	}
	if in.next(); in.err != nil {
		return nil, fmt.Errorf("cannot read the input: %w", in.err)
	}
	// In this order, a kill never leaves old results beside a new plan.
	if err := errors.Join(r.file.Truncate(0), r.file.Sync()); err != nil {
		return nil, err
	}
	return r, plan.save(o.path + planSuffix)
}

// lock claims the file until it is closed or the process dies, and returns its size.
func (r *resultFile) lock() (size int64, _ error) {
	name := r.file.Name()
	if err := syscall.Flock(int(r.file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return 0, fmt.Errorf("another wproto map is writing %s", name)
	} else if err != nil {
		return 0, fmt.Errorf("cannot lock %s: %w", name, err)
	}
	info, err := r.file.Stat()
	if err != nil {
		return 0, err
	}
	if !info.Mode().IsRegular() {
		return 0, fmt.Errorf("--output takes a regular file, and %s is not one", name)
	}
	if source, err := r.source.Stat(); err == nil && os.SameFile(info, source) {
		return 0, fmt.Errorf("%s is both the input and the output", name)
	}
	return info.Size(), nil
}

// pinInput makes the input one that can be read several times, and that ends where it ends now.
func (r *resultFile) pinInput() error {
	info, err := r.source.Stat()
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		r.start, err = r.source.Seek(0, io.SeekCurrent)
		r.size = info.Size() - r.start
		return err
	}
	stream := r.source
	if r.source, err = os.CreateTemp(filepath.Dir(r.file.Name()), ".wproto-input-"); err != nil {
		return err
	}
	r.copied = true
	if err := os.Remove(r.source.Name()); err != nil {
		return err
	}
	r.size, err = io.Copy(r.source, stream)
	return err
}

// input reads the input from its start.
func (r *resultFile) input() io.Reader { return io.NewSectionReader(r.source, r.start, r.size) }

func (r *resultFile) close() {
	if r.file.Close(); r.copied {
		r.source.Close()
	}
}
