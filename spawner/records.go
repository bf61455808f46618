package spawner

import (
	"bytes"
	"slices"
	"strings"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/text"
)

// hostFields are the names that a worker's own fields must not take.
var hostFields = []string{"pool", "pid", "job", "method", "job_name", "job_tag"}

// jobFields returns the host's fields for a log record. job is nil if it belongs to none.
func jobFields(pid int, job *conn.Labels) []any {
	fields := []any{"pid", pid}
	if job == nil {
		return fields
	}
	fields = append(fields, "job", job.Job.Job().ID(), "method", job.Method)
	if job.Name != "" {
		fields = append(fields, "job_name", job.Name)
	}
	if job.Tag != "" {
		fields = append(fields, "job_tag", job.Tag)
	}
	return fields
}

// record logs one of a worker's records.
func (n *notes) record(pid int, job *conn.Labels, r *wproto.Record) {
	level := hclog.LevelFromString(r.Level)
	if level == hclog.NoLevel || level == hclog.Off {
		level = hclog.Info
	}
	if level < n.logger.GetLevel() {
		return
	}
	args, fields := jobFields(pid, job), r.Fields.JSON()
	n.logs.post(len(r.Message)+len(fields), func() {
		n.logger.Log(level, text.Line(r.Message), append(args, workerFields(fields)...)...)
	})
}

func workerFields(object []byte) (args []any) {
	if !bytes.HasPrefix(object, []byte("{")) {
		return nil
	}
	for name, raw := range jsonx.Members(object) {
		if slices.Contains(hostFields, name) || strings.HasPrefix(name, "@") { // hclog's own start so
			name = "worker." + name
		}
		var value any = string(raw)
		if raw[0] != '{' && raw[0] != '[' {
			_ = jsonx.Unmarshal(raw, &value) // a number that is too large stays text
		}
		args = append(args, text.Line(name), value)
	}
	return args
}
