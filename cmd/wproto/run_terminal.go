package main

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/wproto/wproto"
)

// makeRaw has file, if it is a terminal, pass on every key unchanged until restore is called.
func makeRaw(file *os.File) (restore func(), _ error) {
	if !isTerminal(file) {
		return func() {}, nil
	}
	fd := int(file.Fd())
	before, err := term.MakeRaw(fd)
	if err != nil {
		return nil, fmt.Errorf("cannot put the terminal in raw mode: %w", err)
	}
	return func() { _ = term.Restore(fd, before) }, nil // fails only if the terminal has gone
}

// followTerminal gives a command a terminal that keeps the size of the caller's.
func followTerminal(params *wproto.Command) []wproto.Option {
	changed, sizes := make(chan os.Signal, 1), make(chan wproto.Size)
	signal.Notify(changed, syscall.SIGWINCH)
	params.Terminal = new(terminalSize())
	go func() {
		for range changed {
			sizes <- terminalSize()
		}
	}()
	return []wproto.Option{wproto.WithResize(sizes), wproto.OnStart(func(int) {
		select {
		case changed <- syscall.SIGWINCH: // a retry begins with the first attempt's size
		default:
		}
	})}
}

// terminalSize returns the size of the caller's terminal, or 24 by 80 if there is none.
func terminalSize() wproto.Size {
	for _, fd := range []int{syscall.Stdin, syscall.Stdout, syscall.Stderr} {
		if cols, rows, err := term.GetSize(fd); err == nil && cols > 0 && rows > 0 {
			return wproto.Size{Rows: uint16(rows), Cols: uint16(cols)}
		}
	}
	return wproto.Size{Rows: 24, Cols: 80}
}
