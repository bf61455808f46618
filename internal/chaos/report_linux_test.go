package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/wproto/wproto/spawner"
)

// report ends the test if the round had faults, with what is known of the first few. If the round did not finish, it
// adds where every goroutine is.
func (r *round) report(finished bool) {
	r.mu.Lock()
	faults := r.faults
	r.mu.Unlock()
	if len(faults) == 0 {
		return
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%d faults in the round from card %d\n", len(faults), r.deck[0].id)
	for _, f := range faults[:min(len(faults), 10)] {
		if f.card == nil {
			fmt.Fprintln(&text, f.text)
			continue
		}
		fmt.Fprintf(&text, "%s %s\n%s", f.card, f.text, f.card.history())
		for _, nested := range f.card.children {
			fmt.Fprintf(&text, "  %s\n%s", nested, nested.history())
		}
	}
	if !finished {
		text.WriteString(goroutines())
	}
	fmt.Fprintf(&text, "the pool: %s\nthe other pool: %s\n", describe(r.pool), describe(r.other))
	warnings, _ := os.ReadFile(filepath.Join(r.dir, "warnings"))
	fmt.Fprintf(&text, "the end of their warnings:\n%s", warnings[max(len(warnings)-3000, 0):])
	r.t.Fatal(text.String())
}

// history says what became of each try of a job.
func (c *card) history() string {
	var text strings.Builder
	if c.played.Load() {
		fmt.Fprintf(&text, "    its caller: %+v\n", c.story)
	}
	for _, y := range c.triesNow() {
		fmt.Fprintf(&text, "    attempt %d:", y.attempt)
		if y.job != nil {
			fmt.Fprintf(&text, " job %s, %s in process %d", y.job.ID(), y.job.Status(), y.job.PID())
		}
		e := y.outcome.Error
		if e != nil {
			fmt.Fprintf(&text, " error %d %.300q, not_started %t, pid %d, signal %q", e.Code, e.Message, e.NotStarted, e.PID, e.Signal)
		}
		text.WriteString("\n")
	}
	fmt.Fprintf(&text, "    in the ledger: %+v\n", c.starts)
	return text.String()
}

// describe gives a pool's state, and that of each worker as the system sees it.
func describe(pool *spawner.Pool) string {
	var stats spawner.Stats
	if !inTime(func() { stats = pool.Stats() }) {
		return "Stats does not return"
	}
	text := fmt.Sprintf("size %d, %d queued, %d running, %d workers started, %d failed to, error %v",
		stats.Size, stats.Queued, stats.Running, stats.Started, stats.StartFailures, stats.Err)
	for _, w := range stats.Workers {
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", w.PID))
		_, state, _ := strings.Cut(string(stat), ") ")
		wait, _ := os.ReadFile(fmt.Sprintf("/proc/%d/wchan", w.PID))
		text += fmt.Sprintf("\n    %+v, in state %.1s at %s", w, state, wait)
	}
	return text
}
