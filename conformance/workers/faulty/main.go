// Command faulty is a full-level worker with one slot, which breaks the protocol on request. It shares no code with
// the SDKs, so it is also a second reading of the spec.
//
//	faulty                    a correct worker
//	faulty JOB-2/float-id     one with that fault; a switch starts with the clause that it breaks
//	faulty "" pool stored     a correct one that also lists those, of started, pool and stored
//	faulty "" retires         a correct one that retires after an untidy job; with "exits", by exiting where it can
//	faulty "" minimal         a correct one without the optional test methods and kinds. It refuses an unknown kind; with
//	                          "defaults" too it takes that for utf8, and with "returns-null" it returns null
//	faulty list               prints the switches
package main

import (
	"embed"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
)

//go:embed *.go
var source embed.FS

var (
	chosen string
	extras []string
)

// on reports whether a fault is switched on. Calling it with a literal is all that it takes to add a switch.
func on(fault string) bool { return fault == chosen }

// manner reports whether the worker was asked for one of the variations that the spec allows.
func manner(name string) bool { return slices.Contains(extras, name) }

func switches() (names []string) {
	call := regexp.MustCompile(`\bon\("([^"]+)"\)`)
	files, _ := source.ReadDir(".")
	for _, file := range files {
		text, _ := source.ReadFile(file.Name())
		for _, match := range call.FindAllSubmatch(text, -1) {
			names = append(names, string(match[1]))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// pick is the conditional operator, which keeps most faults to one line.
func pick[T any](condition bool, yes, no T) T {
	if condition {
		return yes
	}
	return no
}

func main() {
	if len(os.Args) > 1 {
		chosen, extras = os.Args[1], os.Args[2:]
	}
	if chosen == "list" {
		for _, name := range switches() {
			fmt.Println(name)
		}
		return
	}
	if chosen != "" && !slices.Contains(switches(), chosen) {
		fmt.Fprintf(os.Stderr, "faulty: unknown switch %q; \"faulty list\" prints them\n", chosen)
		os.Exit(2)
	}
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGCONT)
	go func() {
		for sig := range signals {
			switch {
			case sig == syscall.SIGTERM && !on("STOP-1/ignores-sigterm"):
				update(func() { terminated = true })
			case sig != syscall.SIGTERM && on("STOP-3/interrupt-is-eof"):
				os.Exit(0)
			}
		}
	}()
	go func() {
		receive()
		update(func() { ended = true })
	}()
	serve()
}
