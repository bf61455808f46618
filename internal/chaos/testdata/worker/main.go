// The Go worker of the chaos test. Its argument is the number of slots.
//
// The method "run" first appends three numbers to the file "ledger", in one write: its id, the worker's pid, and the pid
// that it runs in. It then does what act says, waits ms unless it is cancelled, and returns the same three. The method
// "ping" does nothing.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"strings"
	"time"

	worker "github.com/wproto/wproto/sdk/go"
)

type params struct {
	ID  int
	Act string
	MS  int
}

func main() {
	ledger, err := os.OpenFile("ledger", os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		log.Fatal(err)
	}
	w, pid := worker.New(), os.Getpid()
	if w.Concurrency, err = strconv.Atoi(os.Args[1]); err != nil {
		log.Fatal(err)
	}
	worker.Handle(w, "ping", func(context.Context, struct{}) (bool, error) { return true, nil })
	worker.Handle(w, "run", func(ctx context.Context, p params) ([]int, error) {
		if _, err := fmt.Fprintln(ledger, p.ID, pid, pid); err != nil {
			return nil, err
		}
		return []int{p.ID, pid, pid}, act(ctx, p)
	})
	w.Main()
}

func act(ctx context.Context, p params) error {
	switch p.Act {
	case "fail":
		return fmt.Errorf("job %d failed", p.ID)
	case "exit":
		os.Exit(3)
	case "hang":
		time.Sleep(10 * time.Minute)
	case "flood":
		var noise strings.Builder
		for id := range 2000 {
			fmt.Fprintf(&noise, `{"jsonrpc":"2.0","id":%d,"result":[-1,-1]}`+"\n", id)
		}
		noise.WriteString(strings.Repeat("x", 200_000))
		fmt.Print(noise.String())
		fmt.Fprint(os.Stderr, noise.String())
	}
	if p.MS == 0 {
		return nil
	}
	select {
	case <-time.After(time.Duration(p.MS) * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
