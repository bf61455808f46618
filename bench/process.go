package main

import (
	"context"
	"errors"
	"io"
	"log"
	"os"
	"os/exec"
	"slices"
)

// A cleanup collects the steps that stop a contender.
type cleanup []func() error

func (c *cleanup) add(step func() error) { *c = append(*c, step) }

// run takes every step, the last one first.
func (c *cleanup) run() (err error) {
	for _, step := range slices.Backward(*c) {
		err = errors.Join(err, step())
	}
	return err
}

// abort cleans up after a start that failed with err.
func (c *cleanup) abort(err error) error { return errors.Join(err, c.run()) }

// stdio is a pair of pipes. Closing it closes the one that is written.
type stdio struct {
	io.Reader
	io.WriteCloser
}

// spawn starts a peer's worker. The caller closes the pipes, and c then waits for the worker to exit.
func spawn(ctx context.Context, c *cleanup, command []string) (stdio, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stderr = os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return stdio{}, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return stdio{}, err
	}
	if err := cmd.Start(); err != nil {
		return stdio{}, err
	}
	c.add(cmd.Wait)
	return stdio{out, in}, nil
}

// goWorkers are the workers that this program can turn into.
var goWorkers = map[string]func(){
	"wproto":    serveWproto,
	"go-plugin": servePlugin,
	"jsonrpc2":  serveJSONRPC2,
}

// goWorker returns the command that runs one of goWorkers.
func goWorker(name string) []string { return []string{os.Args[0], "worker", name} }

// serveIfWorker does not return in a process that a goWorker command started.
func serveIfWorker() {
	if len(os.Args) != 3 || os.Args[1] != "worker" {
		return
	}
	serve, ok := goWorkers[os.Args[2]]
	if !ok {
		log.Fatalf("bench: no worker %q", os.Args[2])
	}
	serve()
	os.Exit(0)
}
