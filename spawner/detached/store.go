// Package detached runs jobs that outlive the process that starts them. docs/detached.md is its manual.
//
// Each job runs under a supervisor, which is the calling program started again: this package's init function takes that
// process over, so main does not run in it. The init functions of other packages may.
package detached

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// ErrNotFound is wrapped by the error of any method that is given an id with no record.
var ErrNotFound = errors.New("no such detached job")

// Store is a private directory of detached jobs. Any number of processes and goroutines can use one at once. It
// comes from [Open], and needs no closing.
type Store struct{ dir string }

// Open returns the store in dir, which it creates if need be. With "" that is $WPROTO_STATE_DIR, or else the first usable
// one of $XDG_STATE_HOME/wproto/jobs, ~/.local/state/wproto/jobs and wproto-UID in the temporary directory.
// It refuses a directory that another user owns or can write to.
func Open(dir string) (*Store, error) {
	dir, err := filepath.Abs(cmp.Or(dir, os.Getenv("WPROTO_STATE_DIR"), defaultDir()))
	if err == nil {
		err = os.MkdirAll(dir, 0o700)
	}
	if err == nil {
		err = checkPrivate(dir)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot keep detached jobs: %w; set WPROTO_STATE_DIR to a directory of your own", err)
	}
	return &Store{dir}, nil
}

var idPattern = regexp.MustCompile(`^[0-9a-f]{12}$`)

func newID() string {
	var id [6]byte
	_, _ = rand.Read(id[:]) // never fails
	return hex.EncodeToString(id[:])
}

// jobDir is the directory of one job, and is named by its id.
type jobDir string

func (d jobDir) file(name string) string { return filepath.Join(string(d), name) }
func (d jobDir) id() string              { return filepath.Base(string(d)) }

// find is the only way from an id to a path.
func (s *Store) find(id string) (jobDir, error) {
	if !idPattern.MatchString(id) {
		return "", fmt.Errorf("%w: %.40q is not an id, which has 12 hexadecimal digits", ErrNotFound, id)
	}
	return jobDir(filepath.Join(s.dir, id)), nil
}

// Get returns a job as it stands now, without waiting. One whose supervisor has died is crashed.
func (s *Store) Get(id string) (Job, error) { return s.get(id, whole) }

func (s *Store) get(id string, e extent) (Job, error) {
	dir, err := s.find(id)
	if err != nil {
		return Job{}, err
	}
	return dir.current(e)
}

// List returns the jobs, oldest first. If some records cannot be read, it returns the others along with an error.
func (s *Store) List() ([]Job, error) { return s.list(whole) }

// ListBrief is List without the jobs' results, whose size then costs nothing.
func (s *Store) ListBrief() ([]Job, error) { return s.list(noResult) }

func (s *Store) list(e extent) (jobs []Job, _ error) {
	entries, err := os.ReadDir(s.dir)
	errs := []error{err}
	for _, entry := range entries {
		job, err := s.get(entry.Name(), e)
		if err == nil {
			jobs = append(jobs, job)
		} else if !errors.Is(err, ErrNotFound) {
			errs = append(errs, err)
		}
	}
	slices.SortStableFunc(jobs, func(a, b Job) int { return a.Started.Compare(b.Started) })
	return jobs, errors.Join(errs...)
}

// Prune removes the jobs that finished more than age ago, with their logs unless Spec.Log named those.
// It keeps a job whose outcome is yet to be stored, and keeps and reports a record that cannot be read.
func (s *Store) Prune(age time.Duration) error {
	entries, err := os.ReadDir(s.dir)
	errs := []error{err}
	for _, entry := range entries {
		if !idPattern.MatchString(entry.Name()) {
			continue
		}
		job, err := s.get(entry.Name(), noResult)
		old := job.Done() && job.Unsaved == "" && time.Since(job.Finished) > age
		if errors.Is(err, ErrNotFound) {
			old, err = abandoned(entry), nil
		}
		if old {
			err = os.RemoveAll(filepath.Join(s.dir, entry.Name()))
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// abandoned reports whether a job's directory that has no record was left by a start that was killed.
func abandoned(entry os.DirEntry) bool {
	info, err := entry.Info()
	return err == nil && info.IsDir() && time.Since(info.ModTime()) > time.Hour
}

// tidy prunes at most once an hour, so that the cost of a start does not grow with the store.
func (s *Store) tidy() {
	const every, keep = time.Hour, 7 * 24 * time.Hour
	stamp := filepath.Join(s.dir, ".pruned")
	info, err := os.Stat(stamp)
	if err == nil && time.Since(info.ModTime()).Abs() < every {
		return
	}
	_ = os.WriteFile(stamp, []byte("\n"), 0o600) // a disk that is too full for this needs pruning all the more
	_ = s.Prune(keep)                            // List reports the records at fault
}
