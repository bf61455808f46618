package main

import (
	"fmt"
	"strings"

	"github.com/wproto/wproto"
)

// report describes a job that did not complete.
func report(e *wproto.Error) string {
	var b strings.Builder
	fmt.Fprintf(&b, "%s (%d): ", e.Status(), e.Code)
	for link := e; link != nil; link = link.Cause {
		if link != e {
			b.WriteString("\ncaused by: ")
		}
		if link.Type != "" {
			b.WriteString(link.Type + ": ")
		}
		b.WriteString(link.Message)
		if link.File != "" {
			fmt.Fprintf(&b, "\n  at %s:%d", link.File, link.Line)
		}
	}
	if e.Details.Size() > 0 {
		fmt.Fprintf(&b, "\ndetails: %s", e.Details)
	}
	if stderr := strings.TrimSpace(e.Stderr); stderr != "" {
		b.WriteString("\nstderr:\n  " + strings.ReplaceAll(stderr, "\n", "\n  "))
	}
	return b.String()
}
