package worker

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"golang.org/x/term"
)

// introduce tells someone who started the worker by hand how to call it.
func (w *Worker) introduce() {
	if !term.IsTerminal(0) {
		return
	}
	names := cmp.Or(strings.Join(slices.Sorted(maps.Keys(w.methods)), ", "), "none")
	fmt.Fprintf(os.Stderr, "wproto: this is a worker, which reads JSON-RPC on stdin; Ctrl-D ends it\n"+
		"Methods: %s\nTo run a job: wproto call METHOD -- %s\n", names, shellescape.QuoteCommand(os.Args))
}
