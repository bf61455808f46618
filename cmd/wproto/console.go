package main

import (
	"fmt"
	"io"
	"os"
	"sync"

	"golang.org/x/term"

	"github.com/wproto/wproto/internal/text"
)

const eraseLine = "\r\x1b[K"

// console is stderr, with an optional status line that stays below whatever else reaches the terminal.
type console struct {
	file *os.File

	mu     sync.Mutex
	status string
}

func newConsole(file *os.File) *console { return &console{file: file} }

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// Write takes whole lines.
func (c *console) Write(p []byte) (int, error) { return above{c, c.file}.Write(p) }

func (c *console) say(format string, args ...any) { fmt.Fprintf(c, "wproto: "+format+"\n", args...) }

// stdout returns the writer for results, which takes whole lines and changes them only for a terminal.
func (c *console) stdout() io.Writer {
	if isTerminal(os.Stdout) {
		return above{c, os.Stdout}
	}
	return os.Stdout
}

// setStatus replaces the status line, or with "" removes it.
func (c *console) setStatus(status string) {
	if width, _, err := term.GetSize(int(c.file.Fd())); err == nil && width > 0 {
		runes := []rune(status)
		status = string(runes[:min(len(runes), width-1)]) // a line that wraps cannot be erased
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if status != c.status {
		c.status = status
		fmt.Fprint(c.file, eraseLine+status)
	}
}

// above writes lines for people to read, above the console's status line.
type above struct {
	*console
	to *os.File
}

func (a above) Write(p []byte) (int, error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.status != "" {
		fmt.Fprint(a.file, eraseLine)
		defer fmt.Fprint(a.file, a.status)
	}
	if _, err := a.to.WriteString(text.Printable(string(p))); err != nil {
		return 0, err
	}
	return len(p), nil
}
