package detached

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"github.com/google/renameio/v2"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/peer"
	"github.com/wproto/wproto/protocol"
)

const (
	formatVersion = 1
	recordFile    = "job.json"
)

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
}

func (d jobDir) write(j Job) error {
	reply := j.Outcome.Reply()
	data, err := json.Marshal(record{
		formatVersion, j.Status, j.PID, []byte(j.Log), j.Program, j.Method, j.Name, j.Tag, j.Started, j.Finished, reply.Payload, reply.Error,
	})
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.file(recordFile), data, 0o600, renameio.WithTempDir(string(d)))
}

func (d jobDir) read() (Job, error) {
	path := d.file(recordFile)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Job{}, fmt.Errorf("%w: %s", ErrNotFound, d.id())
	} else if err != nil {
		return Job{}, err
	}
	var head struct{ Version int } // read alone, since another version's members can have other types
	if json.Unmarshal(data, &head) == nil && head.Version != formatVersion {
		return Job{}, fmt.Errorf("%s has format version %d, and this wproto reads only version %d", path, head.Version, formatVersion)
	}
	var r record
	if err := json.Unmarshal(data, &r); err != nil {
		return Job{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	outcome := wproto.OutcomeOf(protocol.Message{Reply: true, Payload: r.Result, Error: r.Error})
	return Job{d.id(), r.Status, r.PID, string(r.Log), r.Program, r.Method, r.Name, r.Tag, r.Started, r.Finished, outcome}, nil
}

// current is read, except that a job which has lost its supervisor is crashed.
func (d jobDir) current() (Job, error) {
	job, err := d.read()
	if err != nil || job.Done() {
		return job, err
	}
	if conn, err := d.dial(); err == nil {
		return job, conn.Close()
	} else if !errors.Is(err, errGone) {
		return job, err
	}
	// A supervisor listens from before its first record until after its last, so this one is final.
	if job, err = d.read(); err != nil || job.Done() {
		return job, err
	}
	job.finish(wproto.Outcome{Error: peer.Errorf(protocol.CodeCrashed, "the job's supervisor was killed, or the machine went down")})
	_ = d.write(job) // only starts the clock for pruning: the next reader comes to the same conclusion
	return job, nil
}
