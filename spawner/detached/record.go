package detached

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

const formatVersion = 1

// What a job's directory holds, beside its log.
const (
	recordFile    = "job.json"
	reservedFile  = "job.reserved" // room for the last record
	stderrFile    = "supervisor"   // its stderr, which it keeps locked
	controlSocket = "control"
	unsavedSocket = "unsaved"
)

// reservedSize holds any command's outcome, and most results and errors.
const reservedSize = 32 << 10

// Job is a snapshot of a detached job.
type Job struct {
	ID        string
	Status    wproto.Status
	PID       int    // the process that runs or ran it; reach it with [Store.Signal], since a pid can be reused
	Log       string // the absolute path of the file that gets its output
	Program   string // the command or the worker command, without its arguments
	Method    string
	Name, Tag string

	Started, Finished time.Time
	Outcome           wproto.Outcome // once it is Done

	// Unsaved, if set, says why the outcome is not on disk. The supervisor holds it, and stores it once there is room.
	Unsaved string
}

// Done reports whether the job has its outcome.
func (j Job) Done() bool { return !j.Finished.IsZero() }

func (j *Job) finish(outcome wproto.Outcome) {
	j.Outcome, j.Status, j.Finished = outcome, outcome.Status(), time.Now()
}

// record is a Job on disk. Any change that an older reader would misread needs a new formatVersion.
type record struct {
	Version  int             `json:"version"`
	Status   wproto.Status   `json:"status"`
	PID      int             `json:"pid"`
	Log      []byte          `json:"log"` // a path need not be UTF-8
	Program  string          `json:"program"`
	Method   string          `json:"method"`
	Name     string          `json:"name,omitempty"`
	Tag      string          `json:"tag,omitempty"`
	Started  time.Time       `json:"started"`
	Finished time.Time       `json:"finished,omitzero"`
	Result   wproto.Payload  `json:"result,omitzero"`
	Error    *protocol.Error `json:"error,omitempty"`
	Unsaved  string          `json:"unsaved,omitempty"`
}

func encode(j Job) ([]byte, error) {
	reply := j.Outcome.Reply()
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // a result stays as the worker wrote it
	err := encoder.Encode(record{
		formatVersion, j.Status, j.PID, []byte(j.Log), j.Program, j.Method, j.Name, j.Tag, j.Started, j.Finished,
		reply.Payload, reply.Error, j.Unsaved,
	})
	return data.Bytes(), err
}

func (d jobDir) decode(data []byte) (Job, error) {
	path := d.file(recordFile)
	var first struct{ Version int } // read alone, since another version's members can have other types
	err := json.Unmarshal(data, &first)
	if err == nil && first.Version != formatVersion {
		return Job{}, fmt.Errorf("%s has format version %d, and this wproto reads only version %d", path, first.Version, formatVersion)
	}
	var r record
	err = json.Unmarshal(data, &r)
	if err != nil {
		return Job{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	outcome := wproto.OutcomeOf(protocol.Message{Reply: true, Payload: r.Result, Error: r.Error})
	return Job{d.id(), r.Status, r.PID, string(r.Log), r.Program, r.Method, r.Name, r.Tag, r.Started, r.Finished, outcome, r.Unsaved}, nil
}

func (d jobDir) read() (Job, error) {
	data, err := os.ReadFile(d.file(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Job{}, fmt.Errorf("%w: %s", ErrNotFound, d.id())
	} else if err != nil {
		return Job{}, err
	}
	return d.decode(data)
}

func (d jobDir) write(j Job) error {
	data, err := encode(j)
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.file(recordFile), data, 0o600, renameio.WithTempDir(string(d)))
}

// reserve sets room aside for writeReserved.
func (d jobDir) reserve() error {
	return os.WriteFile(d.file(reservedFile), make([]byte, reservedSize), 0o600)
}

// writeReserved is write for a disk that may have filled up: it writes over the reserved blocks, and needs no others
// unless the record is larger.
func (d jobDir) writeReserved(j Job) error {
	data, err := encode(j)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(d.file(reservedFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err != nil {
		_ = file.Truncate(reservedSize) // gives back the rest of what it took
		_ = file.Close()
		return err
	}
	err = cmp.Or(file.Truncate(int64(len(data))), file.Sync(), file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), d.file(recordFile))
}

// unwritable words a failure to write in d, whose files mean nothing to the user.
func (d jobDir) unwritable(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if ok {
		err = errno
	}
	return fmt.Errorf("no record can be written in %s: %w", filepath.Dir(string(d)), err)
}
