package main

import (
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/wproto/wproto"
)

// printer is call's stdout: JSON lines and, between them, the job's live output.
type printer struct {
	batch
	midLine bool // under mu
}

// Write takes live output. A failure shows at close.
func (p *printer) Write(data []byte) (int, error) {
	p.add(func(buf []byte) []byte {
		if len(data) > 0 {
			p.midLine = data[len(data)-1] != '\n'
		}
		return append(buf, data...)
	})
	return len(data), nil
}

// print writes a result or an item on a line of its own.
func (p *printer) print(value wproto.Payload) {
	p.add(func(buf []byte) []byte {
		if p.midLine {
			buf, p.midLine = append(buf, '\n'), false
		}
		return append(append(buf, value.JSON()...), '\n')
	})
}

// liveOutput passes a job's output on unchanged, except to a terminal, which gets it as text.
func liveOutput(con *console, out *printer) wproto.Option {
	stdout, stderr := io.Writer(out), io.Writer(con.file)
	if _, terminal := out.to.(above); terminal {
		stdout = transform.NewWriter(out, unicode.UTF8.NewDecoder())
	}
	if isTerminal(con.file) {
		stderr = transform.NewWriter(con, unicode.UTF8.NewDecoder())
	}
	return wproto.WithOutput(stdout, stderr)
}
