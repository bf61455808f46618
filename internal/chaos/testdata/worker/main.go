// The Go worker of the chaos test. Its arguments are the number of slots and, optionally, "fragile". The workers in the
// other languages have the same methods.
//
// Each method first appends a line to the file "ledger", in one write: the job's id and attempt, the worker's pid, the pid
// that the job runs in, and a random token that tells the worker from a later one with its pid. "At" is the id, the
// attempt, and the pid that the job runs in.
//
//	run(id, act, n)          does the act, waits n ms unless it is cancelled, and returns at
//	mirror(id, data)         returns at and the blob
//	stream(id, count, data)  gives that many items, each with the id, its index and the blob
//	nest(id, act, n, calls)  starts the nested jobs, and returns at and their outcomes; with an act, it waits n ms in
//	                         place of that, and does the act
//	hold(id, ballast)        keeps its params, and waits for ever; only PHP and Python have it
//
// The acts, which are left out from the third attempt on:
//
//	fail, exit  raise an error; end the process
//	hang        ignores its cancellation and SIGTERM
//	linger      waits n ms whatever asks it to stop, and then appends a line with pids of 0
//	flood       prints a lot, including what looks like replies
//	print       prints n lines on each stream, in place of the wait
//	hog         takes 100 MiB
//	poison      kills a fragile worker as it is read
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	worker "github.com/wproto/wproto/sdk/go"
)

var (
	ledger *os.File
	pid    = os.Getpid()
	token  = rand.Int64N(1 << 40)
)

func main() {
	var err error
	ledger, err = os.OpenFile("ledger", os.O_WRONLY|os.O_APPEND, 0)
	check(err)
	w := worker.New()
	w.Concurrency, err = strconv.Atoi(os.Args[1])
	check(err)
	if len(os.Args) > 2 {
		dieOnPoison()
	}
	worker.Handle(w, "run", run)
	worker.Handle(w, "mirror", mirror)
	worker.HandleStream(w, "stream", stream)
	worker.Handle(w, "nest", nest)
	w.Main()
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// dieOnPoison puts a filter before stdin, which ends the process before the SDK has seen a poisoned request.
func dieOnPoison() {
	wire, err := syscall.Dup(0)
	check(err)
	var pipe [2]int
	check(syscall.Pipe(pipe[:]))
	check(syscall.Dup3(pipe[0], 0, 0))
	in, out := os.NewFile(uintptr(wire), "wire"), os.NewFile(uintptr(pipe[1]), "filtered")
	go func() {
		defer out.Close()
		var tail []byte // of the last read, in case the word spans two
		chunk := make([]byte, 1<<16)
		for {
			n, err := in.Read(chunk)
			if err != nil {
				return
			}
			seen := slices.Concat(tail, chunk[:n])
			at := bytes.Index(seen, []byte(`"poison"`))
			if at >= 0 {
				_, _ = out.Write(chunk[:max(at-len(tail), 0)])
				time.Sleep(2 * time.Millisecond) // for the jobs before it
				os.Exit(9)
			}
			tail = seen[max(len(seen)-8, 0):]
			_, _ = out.Write(chunk[:n])
		}
	}()
}

func record(id, attempt, pid int) {
	_, err := fmt.Fprintf(ledger, "\n%d %d %d %d %d ", id, attempt, pid, pid, token)
	check(err)
}

func begin(ctx context.Context, id int) (at [3]int) {
	attempt := worker.JobFrom(ctx).Attempt
	record(id, attempt, pid)
	return [3]int{id, attempt, pid}
}

func sleep(ctx context.Context, ms int) error {
	if ms == 0 {
		return nil
	}
	select {
	case <-time.After(time.Duration(ms) * time.Millisecond):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func run(ctx context.Context, p struct {
	ID  int
	Act string
	N   int
}) ([3]int, error) {
	at := begin(ctx, p.ID)
	if at[1] >= 3 {
		return at, nil
	}
	switch p.Act {
	case "fail":
		return at, fmt.Errorf("job %d failed", p.ID)
	case "exit":
		os.Exit(3)
	case "hang":
		time.Sleep(10 * time.Minute)
	case "linger":
		time.Sleep(time.Duration(p.N) * time.Millisecond)
		record(p.ID, at[1], 0)
		return at, nil
	case "flood":
		var noise strings.Builder
		for id := range 2000 {
			fmt.Fprintf(&noise, `{"jsonrpc":"2.0","id":%d,"result":[-1,-1]}`+"\n", id)
		}
		noise.WriteString(strings.Repeat("x", 200_000))
		fmt.Print(noise.String())
		fmt.Fprint(os.Stderr, noise.String())
	case "print":
		fmt.Print(strings.Repeat(fmt.Sprintf("out %d\n", p.ID), p.N))
		fmt.Fprint(os.Stderr, strings.Repeat(fmt.Sprintf("err %d\n", p.ID), p.N))
		return at, nil
	case "hog":
		defer runtime.KeepAlive(bytes.Repeat([]byte("x"), 100<<20))
	}
	return at, sleep(ctx, p.N)
}

func mirror(ctx context.Context, p struct {
	ID   int
	Data []byte
}) (map[string]any, error) {
	return map[string]any{"at": begin(ctx, p.ID), "data": p.Data}, nil
}

func stream(ctx context.Context, p struct {
	ID, Count int
	Data      []byte
}, send func(map[string]any) error) error {
	begin(ctx, p.ID)
	for i := range p.Count {
		err := send(map[string]any{"id": p.ID, "index": i, "data": p.Data})
		if err != nil {
			return err
		}
	}
	return nil
}

func nest(ctx context.Context, p struct {
	ID    int
	Act   string
	N     int
	Calls []struct {
		Method, Pool string
		Params       wproto.Payload
	}
}) (map[string]any, error) {
	at := begin(ctx, p.ID)
	jobs, errs := make([]*wproto.Job, len(p.Calls)), make([]error, len(p.Calls))
	for i, call := range p.Calls {
		jobs[i], errs[i] = wproto.Submit(ctx, worker.Host(ctx), call.Method, call.Params, wproto.OnPool(call.Pool))
	}
	if p.Act != "" {
		err := sleep(ctx, p.N)
		if p.Act == "exit" {
			os.Exit(3)
		}
		return map[string]any{"at": at}, err
	}
	var children []map[string]any
	for i, job := range jobs {
		var result wproto.Payload
		err := errs[i]
		if err == nil {
			result, err = wproto.Result[wproto.Payload](ctx, job)
		}
		e, isOutcome := errors.AsType[*wproto.Error](err)
		if err != nil && !isOutcome {
			return nil, err
		}
		children = append(children, map[string]any{"result": result, "error": e})
	}
	return map[string]any{"at": at, "children": children}, nil
}
