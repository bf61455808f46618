package main

import (
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/wproto/wproto"
)

// progress counts outcomes, and shows the counts if stderr is a terminal. It is not safe for concurrent use.
type progress struct {
	jobs, completed int64

	others map[wproto.Status]int64
	offset int64 // in the input
	size   int64 // of the input, or -1 if that is unknown
	began  time.Time
	con    *console
	bar    *progressbar.ProgressBar // nil if none is shown
}

func newProgress(con *console, input *os.File) *progress {
	p := &progress{others: map[wproto.Status]int64{}, size: -1, began: time.Now(), con: con}
	if !isTerminal(con.file) || isTerminal(input) { // a bar would erase what is being typed
		return p
	}
	if info, err := input.Stat(); err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		p.size = info.Size()
	}
	p.bar = newBar(p.size)
	p.draw()
	return p
}

// newBar returns a bar to be read with String. A size of -1 is unknown.
func newBar(size int64) *progressbar.ProgressBar {
	return progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(io.Discard), // the console draws it
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetSpinnerChangeInterval(0), // no ticker
	)
}

func (p *progress) count(status wproto.Status, offset int64) {
	p.jobs++
	p.offset = offset
	if status == wproto.Completed {
		p.completed++
	} else {
		p.others[status]++
	}
}

func (p *progress) counts() string {
	counts := fmt.Sprintf("%d completed", p.completed)
	for _, status := range slices.Sorted(maps.Keys(p.others)) {
		counts += fmt.Sprintf(", %d %s", p.others[status], status)
	}
	return counts
}

func (p *progress) draw() {
	if p.bar == nil {
		return
	}
	if p.size > 0 {
		_ = p.bar.Set64(min(p.offset, p.size-1)) // a full bar takes no more updates, and a file can grow
	}
	p.bar.Describe(p.counts())
	p.con.setStatus(strings.TrimSpace(p.bar.String()))
}

func (p *progress) erase() { p.con.setStatus("") }

func (p *progress) summarize() {
	if isTerminal(p.con.file) {
		took := time.Since(p.began)
		p.con.say("%s in %v (%.1f jobs/s)", p.counts(), took.Round(time.Millisecond), float64(p.jobs)/took.Seconds())
	}
}
