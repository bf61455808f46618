package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"time"

	"github.com/wproto/wproto"
)

// wayRows time the ways in other than the Go API. Each has a hop more than its baseline, which a Go host drives directly.
var wayRows = []row{
	versus("serve, small jobs", 1, busy.contender(subject, served(startWproto), matrixWorker...), busy.plainLockStep()),
	versus("serve, 1 MiB of JSON", 0.5, mirroring(subject, 1<<20, asciiText, served(startMirror), matrixWorker), largeLockStep),
	versus("serve, items", 0.25, contender{subject, startServedItems}, barePHP),

	versus("wproto call, one small job", 0.5, oneShot(subject, callCommand), oneShot("the script alone", scriptCommand)),
	versus("wproto call, items", 0.25, contender{subject, startCallStream}, barePHP),
	versus("wproto map, 1 MiB of JSON", 0.5, mapCommand(largeJobs), largeLockStep),

	versus("PHP host, one caller", 0.25, phpHost("call", orderJobs), load{workers: 1, callers: 1}.plainLockStep()),
	versus("PHP host, 1 MiB of JSON", 0.5, phpHost("map", largeJobs), largeLockStep),
	versus("PHP host, items", 0.25, phpHost("stream", itemJobs), barePHP),

	versus("JetStream, one caller", 0.5, load{workers: 1, callers: 1}.contender(subject, startBridge, matrixWorker...),
		load{workers: 1, callers: 1}.contender("bare JetStream", startBareJetStream)),
	versus("JetStream, 256 KiB of JSON", 0.5, mirroring(subject, 256<<10, asciiText, startBridgeMirror, matrixWorker),
		mirroring("bare JetStream", 256<<10, asciiText, startBareMirror, nil)),
}

var largeLockStep = mirroringLockStep(lockStep, 1<<20, asciiText)

func largeJobs() jobList {
	tree := []any{makeTree(1<<20, asciiText)}
	return jobList{matrixWorker, "mirror", tree, tree}
}

func itemJobs() jobList {
	jobs := jobList{Worker: channelWorker.Command, Method: "receipts", Params: []any{[]int{itemsPerJob}}}
	for i := range itemsPerJob {
		jobs.Results = append(jobs.Results, Receipt{i, 3 * i})
	}
	return jobs
}

func serveCommand(workers int, command []string) ([]string, error) {
	program, err := buildCommand()
	return append([]string{program, "serve", "-j", strconv.Itoa(workers), "--"}, command...), err
}

// served puts the workers behind one wproto serve.
func served[F any](start func(context.Context, *cleanup, int, []string) (F, error)) func(context.Context, *cleanup, int, []string) (F, error) {
	return func(ctx context.Context, c *cleanup, workers int, command []string) (none F, err error) {
		if command, err = serveCommand(workers, command); err != nil {
			return none, err
		}
		return start(ctx, c, 1, command)
	}
}

func startServedItems(ctx context.Context) (trial, error) {
	command, err := serveCommand(1, channelWorker.Command)
	if err != nil {
		return trial{}, err
	}
	return streaming(command).start(ctx)
}

func callCommand(order string) ([]string, error) {
	program, err := buildCommand()
	return []string{program, "call", "total", order, "--", "php", "php/wproto.php"}, err
}

func scriptCommand(order string) ([]string, error) {
	return []string{"php", "php/once.php", order}, nil
}

// oneShot runs a command for each order.
func oneShot(name string, command func(order string) ([]string, error)) contender {
	call := func(ctx context.Context, o Order) (r Receipt, err error) {
		order, _ := json.Marshal(o) // cannot fail
		args, err := command(string(order))
		if err != nil {
			return r, err
		}
		out, err := exec.CommandContext(ctx, args[0], args[1:]...).Output()
		return r, errors.Join(err, json.Unmarshal(out, &r))
	}
	return load{workers: 1, callers: 1}.contender(name, func(context.Context, *cleanup, int, []string) (orderFunc, error) {
		_, err := command("") // builds it
		return call, err
	})
}

// callStream starts wproto call on a stream of the channel worker's. stop ends it by closing its output.
func callStream(ctx context.Context, job ...string) (stdout io.Reader, pid int, stop func(), _ error) {
	program, err := buildCommand()
	if err != nil {
		return nil, 0, nil, err
	}
	host := exec.CommandContext(ctx, program, slices.Concat([]string{"call"}, job, []string{"--stream", "--"}, channelWorker.Command)...)
	host.Stderr = os.Stderr
	pipe, err := host.StdoutPipe()
	if err == nil {
		err = host.Start()
	}
	if err != nil {
		return nil, 0, nil, err
	}
	return pipe, host.Process.Pid, func() {
		pipe.Close()
		_ = host.Wait() // reports the closed pipe
	}, nil
}

// startCallStream reads the endless stream of one wproto call.
func startCallStream(ctx context.Context) (trial, error) {
	stdout, _, stop, err := callStream(ctx, "receipts", "[1000000000000]")
	if err != nil {
		return trial{}, err
	}
	lines, read := bufio.NewReaderSize(stdout, 64<<10), 0
	work := func(_ context.Context, length time.Duration) (int, error) {
		return drive(1, length, func(int) error {
			line, err := lines.ReadSlice('\n')
			var got Receipt
			read++
			return errors.Join(err, json.Unmarshal(line, &got), checkItem(read-1, got))
		})
	}
	return trial{work: work, stop: func() error { stop(); return nil }}, nil
}

func startBridgeMirror(ctx context.Context, c *cleanup, workers int, command []string) (mirrorFunc, error) {
	queue, err := openBridge(ctx, c, workers, command)
	return func(ctx context.Context, t Tree) (Tree, error) { return wproto.Call[Tree](ctx, queue, "mirror", t) }, err
}

func startBareMirror(ctx context.Context, c *cleanup, workers int, _ []string) (mirrorFunc, error) {
	return bareJetStreamOf(ctx, c, workers, func(t Tree) Tree { return t })
}
