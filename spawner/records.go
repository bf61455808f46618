package spawner

import (
	"bytes"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/text"
)

// record logs one of a worker's records. job is nil if it belongs to none.
func (n *notes) record(pid int, job *wproto.Driver, method string, r *wproto.Record) {
	level := hclog.LevelFromString(r.Level)
	if level == hclog.NoLevel || level == hclog.Off {
		level = hclog.Info
	}
	args := []any{"pid", pid}
	if job != nil {
		args = append(args, "job", job.Job().ID(), "method", method)
	}
	fields := r.Fields.JSON()
	if level < n.logger.GetLevel() {
		return
	}
	n.post(len(r.Message)+len(fields), func() {
		if bytes.HasPrefix(fields, []byte("{")) {
			for name, raw := range jsonx.Members(fields) {
				var value any = string(raw)
				if raw[0] != '{' && raw[0] != '[' {
					_ = jsonx.Unmarshal(raw, &value) // a number that is too large stays text
				}
				args = append(args, text.Line(name), value)
			}
		}
		n.logger.Log(level, text.Line(r.Message), args...)
	})
}
