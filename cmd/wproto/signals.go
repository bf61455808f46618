package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

// signals counts Ctrl-C and SIGTERM. A third one ends the process at once.
type signals struct {
	first, second context.Context // end at that signal
	term          context.Context // ends at SIGTERM
}

func watchSignals() *signals {
	received := make(chan os.Signal, 2)
	signal.Notify(received, os.Interrupt, syscall.SIGTERM)
	first, endFirst := context.WithCancel(context.Background())
	second, endSecond := context.WithCancel(context.Background())
	term, endTerm := context.WithCancel(context.Background())
	go func() {
		for _, end := range []func(){endFirst, endSecond} {
			if <-received == syscall.SIGTERM {
				endTerm()
			}
			end()
		}
		signal.Stop(received)
	}()
	return &signals{first, second, term}
}
