package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/text"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/spawner/detached"
)

// jobJSON gives each job a line.
func jobJSON(jobs ...detached.Job) string {
	var b strings.Builder
	lines := json.NewEncoder(&b)
	lines.SetEscapeHTML(false)
	for _, job := range jobs {
		var result json.RawMessage
		if job.Status == wproto.Completed {
			result = job.Outcome.Result.JSON()
		}
		_ = lines.Encode(struct { // all of it was read from JSON
			ID       string          `json:"id"`
			Status   wproto.Status   `json:"status"`
			PID      int             `json:"pid"`
			Log      string          `json:"log"`
			Program  string          `json:"program"`
			Method   string          `json:"method"`
			Started  time.Time       `json:"started"`
			Finished time.Time       `json:"finished,omitzero"`
			Result   json.RawMessage `json:"result,omitempty"`
			Error    *wire.Error     `json:"error,omitempty"`
		}{job.ID, job.Status, job.PID, job.Log, job.Program, job.Method, job.Started, job.Finished, result, wire.EncodeError(job.Outcome.Error)})
	}
	return b.String()
}

func jobTable(jobs ...detached.Job) string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tSTATUS\tPID\tSTARTED\tJOB")
	for _, job := range jobs {
		what := job.Program
		if job.Method != wproto.RunCommand {
			what += " " + job.Method
		}
		what = strings.ReplaceAll(text.Line(what), "\t", `\t`)
		fmt.Fprintf(table, "%s\t%s\t%d\t%s\t%s\n", job.ID, job.Status, job.PID, job.Started.Local().Format(time.DateTime), what)
	}
	_ = table.Flush() // a Builder cannot fail
	return b.String()
}
