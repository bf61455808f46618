package main

import (
	"strconv"
	"strings"

	"github.com/schollz/progressbar/v3"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/text"
)

// drawProgress shows a job's progress on the status line: as a bar, if it has a total.
func drawProgress(con *console) wproto.Option {
	const steps = 1000
	var bar *progressbar.ProgressBar
	number := func(n float64) string { return strconv.FormatFloat(n, 'g', 12, 64) }
	return wproto.OnProgress(func(p wproto.Progress) {
		status := number(p.Done)
		if p.Total > 0 {
			if bar == nil || bar.IsFinished() { // a full bar takes no more updates
				bar = newBar(steps)
			}
			_ = bar.Set(int(steps * min(max(p.Done/p.Total, 0), 1))) // fails only past the end
			status = strings.TrimSpace(bar.String()) + " " + status + "/" + number(p.Total)
		}
		con.setStatus(status + " " + text.Printable(strings.Join(strings.Fields(p.Message), " ")))
	})
}
