package detached

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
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
	Version  int            `json:"version"`
	Status   wproto.Status  `json:"status"`
	PID      int            `json:"pid"`
	Log      []byte         `json:"log"` // a path need not be UTF-8
	Program  string         `json:"program"`
	Method   string         `json:"method"`
	Name     string         `json:"name,omitempty"`
	Tag      string         `json:"tag,omitempty"`
	Started  time.Time      `json:"started"`
	Finished time.Time      `json:"finished,omitzero"`
	Unsaved  string         `json:"unsaved,omitempty"`
	Error    *wire.Error    `json:"error,omitempty"`
	Result   wproto.Payload `json:"result,omitzero"` // last, so that the rest can be read without it
}

// encoded is a record in pieces, which spares a large result from being copied.
type encoded [][]byte

func encode(j Job) (encoded, error) {
	reply := wire.Reply(j.Outcome)
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false) // an error's data stays as the worker wrote it
	err := encoder.Encode(record{
		formatVersion, j.Status, j.PID, []byte(j.Log), j.Program, j.Method, j.Name, j.Tag, j.Started, j.Finished,
		j.Unsaved, reply.Error, wproto.Payload{},
	})
	if reply.Payload.Size() == 0 {
		return encoded{data.Bytes()}, err
	}
	return encoded{bytes.TrimSuffix(data.Bytes(), []byte("}\n")), []byte(`,"result":`), reply.Payload.JSON(), []byte("}\n")}, err
}

func (e encoded) writeTo(w io.Writer) (int64, error) {
	return new(net.Buffers(slices.Clone(e))).WriteTo(w)
}

// extent is how much of a record is read.
type extent bool

const (
	whole    extent = true
	noResult extent = false
)

// text returns as much as is wanted of a record, whose size is 0 if it is not known.
func (e extent) text(r io.Reader, size int64) ([]byte, error) {
	if e == whole {
		data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
		_, err := data.ReadFrom(r)
		return data.Bytes(), err
	}
	decoder, members := json.NewDecoder(r), map[string]json.RawMessage{}
	_, err := decoder.Token()
	for err == nil {
		var token json.Token
		token, err = decoder.Token()
		name, ok := token.(string)
		if !ok || name == "result" {
			break
		}
		var value json.RawMessage
		err = decoder.Decode(&value)
		members[name] = value
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(members)
}

func (d jobDir) decode(source io.Reader, size int64, e extent) (Job, error) {
	path := d.file(recordFile)
	data, err := e.text(source, size)
	if err != nil {
		return Job{}, fmt.Errorf("cannot read %s: %w", path, err)
	}
	var first struct{ Version int } // read alone, since another version's members can have other types
	err = json.Unmarshal(data, &first)
	if err == nil && first.Version != formatVersion {
		return Job{}, fmt.Errorf("%s has format version %d, and this wproto reads only version %d", path, first.Version, formatVersion)
	}
	var r record
	err = json.Unmarshal(data, &r)
	if err != nil {
		return Job{}, fmt.Errorf("%s is damaged: %w", path, err)
	}
	outcome := (&wire.Message{Payload: r.Result, Error: r.Error}).Outcome()
	return Job{d.id(), r.Status, r.PID, string(r.Log), r.Program, r.Method, r.Name, r.Tag, r.Started, r.Finished, outcome, r.Unsaved}, nil
}
