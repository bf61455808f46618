package spawner

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// child is a worker's process and the pipes to it.
type child struct {
	process         *proc.Process
	stdin, toWorker *proc.Sink
	fromWorker      *proc.Source
	bulk            *proc.Socket // nil where there is none
	bulkIn          io.Reader
	stdout, stderr  *output
	tickets         *proc.Tickets
	inodes          map[int]string

	exited  chan struct{}
	exit    proc.Exit // set before exited is closed
	readers sync.WaitGroup
}

func startChild(spec proc.Spec, notes *notes) (*child, error) {
	const read, write = 0, 1
	p, err := proc.Pipes(6) // by the worker's descriptor
	if err != nil {
		return nil, err
	}
	tickets, in, out := p[protocol.FDTickets], p[protocol.FDIn], p[protocol.FDOut]
	c := &child{
		stdin: proc.NewSink(p[0][write]), toWorker: proc.NewSink(in[write]),
		stdout: &output{name: "stdout", notes: notes}, stderr: &output{name: "stderr", notes: notes},
		tickets: proc.NewTickets(tickets), inodes: map[int]string{}, exited: make(chan struct{}),
	}
	theirs := []int{p[0][read], p[1][write], p[2][write], tickets[read], in[read], out[write]}
	for fd := 1; fd < len(theirs); fd++ {
		c.inodes[fd] = proc.Inode(theirs[fd]) // on macOS, each end has its own
	}
	c.stdout.source, c.stderr.source = proc.NewSource(p[1][read]), proc.NewSource(p[2][read])
	bulk := -1
	c.fromWorker, err = proc.NewGatedSource(out[read])
	if err == nil {
		c.bulk, c.bulkIn, bulk, err = c.fromWorker.Beside()
	}
	if err == nil {
		c.inodes[protocol.FDBulk] = proc.SocketInode(bulk)
		c.process, err = proc.Start(spec, append(theirs, bulk)...)
	}
	proc.Close(p[0][read], p[1][write], p[2][write], in[read], out[write], bulk)
	if err != nil {
		c.release()
		return nil, err
	}
	c.stdout.pid, c.stderr.pid = c.process.PID, c.process.PID
	c.drain(c.stderr)
	go func() {
		c.exit = c.process.Wait()
		if c.bulk != nil {
			c.bulk.Finish()
		}
		c.fromWorker.Finish()
		c.stdout.finish()
		c.stderr.finish()
		close(c.exited)
	}()
	return c, nil
}

func (c *child) drain(o *output) { c.readers.Go(o.drain) }

func (c *child) kill() { c.process.Kill() }

// follow returns the id of the process that runs the jobs. Behind a wrapper that is not the leader, and the wrapper
// may well outlive it, so its exit then ends the group.
func (c *child) follow(pid int, grace time.Duration) int {
	if pid == c.process.PID || !c.process.Includes(pid) {
		return c.process.PID
	}
	c.readers.Go(func() {
		if proc.AwaitExit(pid) {
			c.awaitExit(grace)
		}
	})
	return pid
}

// awaitExit waits for the process to exit, and kills it after grace.
func (c *child) awaitExit(grace time.Duration) {
	defer time.AfterFunc(grace, c.kill).Stop()
	<-c.exited
}

// await is awaitExit, and returns the crash once all that the process printed has been read.
func (c *child) await(grace time.Duration) *wproto.Error {
	c.awaitExit(grace)
	c.readers.Wait()
	return exitError(fmt.Sprintf("worker %d", c.process.PID), c.process.PID, c.exit, c.stderr.tail())
}

func exitError(who string, pid int, exit proc.Exit, stderr string) *wproto.Error {
	e := &wproto.Error{Code: protocol.CodeCrashed, Message: who + " " + exit.String(), PID: pid, Signal: exit.SignalName(), Stderr: stderr}
	if e.Signal == "" {
		e.ExitCode = new(exit.Code)
	}
	return e
}

func (c *child) release() {
	c.tickets.Close()
	_, _ = c.stdin.Close(), c.toWorker.Close() // either may be closed already
	c.closeBulk()
	for _, source := range []*proc.Source{c.fromWorker, c.stdout.source, c.stderr.source} {
		if source != nil {
			_ = source.Close()
		}
	}
}

func (c *child) closeBulk() {
	if c.bulk != nil {
		_ = c.bulk.Close() // it may be closed already
	}
}
