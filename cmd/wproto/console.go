package main

import (
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/rivo/uniseg"
	"golang.org/x/term"

	"github.com/wproto/wproto/internal/text"
)

const eraseLine = "\r\x1b[K"

// console is stderr, with an optional status line that stays below whatever else reaches the terminal.
type console struct {
	file *os.File

	mu      sync.Mutex
	status  string
	midLine bool // a line on the terminal is unfinished, so the status line is not shown
}

func newConsole(file *os.File) *console { return &console{file: file} }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Write implements io.Writer.
func (c *console) Write(p []byte) (int, error) { return above{c, c.file}.Write(p) }

func (c *console) say(format string, args ...any) { fmt.Fprintf(c, "wproto: "+format+"\n", args...) }

// stdout returns the writer for results, which changes them only for a terminal.
func (c *console) stdout() io.Writer {
	if isTerminal(os.Stdout) {
		return above{c, os.Stdout}
	}
	return os.Stdout
}

// setStatus replaces the status line, or with "" removes it.
func (c *console) setStatus(status string) {
	if width, _, err := term.GetSize(int(c.file.Fd())); err == nil && width > 0 {
		status = fit(status, width-1) // a line that wraps cannot be erased
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if status != c.status {
		c.status = status
		if !c.midLine {
			fmt.Fprint(c.file, eraseLine+status)
		}
	}
}

// fit returns as much of s as takes up no more than width columns.
func fit(s string, width int) string {
	for characters := uniseg.NewGraphemes(s); characters.Next(); {
		width -= characters.Width()
		if width < 0 {
			end, _ := characters.Positions()
			return s[:end]
		}
	}
	return s
}

// above writes text for people to read, above the console's status line.
type above struct {
	*console
	to *os.File
}

func (a above) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.status != "" && !a.midLine {
		fmt.Fprint(a.file, eraseLine)
	}
	if len(p) > 0 {
		a.midLine = p[len(p)-1] != '\n'
	}
	if a.status != "" && !a.midLine {
		defer fmt.Fprint(a.file, a.status)
	}
	if _, err := a.to.WriteString(text.Printable(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}

// show prints s as a result.
func (c *console) show(s string) error {
	if _, err := io.WriteString(c.stdout(), s); err != nil {
		return writeFailure(err)
	}
	return nil
}

// reporting writes to a file, and tells of a failure.
type reporting struct {
	file   *os.File
	broken chan<- error
}

func (r reporting) Write(p []byte) (int, error) {
	n, err := r.file.Write(p)
	if err != nil {
		select {
		case r.broken <- err:
		default:
		}
	}
	return n, err
}
