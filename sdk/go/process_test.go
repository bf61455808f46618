package worker_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
	worker "github.com/wproto/wproto/sdk/go"
)

// TestMain makes the test binary a worker when its first argument says so, which puts Run under the race detector.
func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == "worker" {
		serve(os.Args[2])
	}
	testkit.Main(m)
}

// serve runs a worker with three slots, and the named fault.
func serve(fault string) {
	failIf := func(name string) error {
		if fault == name {
			return errors.New(name + " is broken")
		}
		return nil
	}
	w := &worker.Worker{
		Concurrency: 3,
		OnStart:     func(wproto.Payload) error { return failIf("start") },
		OnShutdown:  func() error { fmt.Println("shut down"); return failIf("shutdown") },
		AfterJob:    func(context.Context) error { return failIf("after") },
	}
	var party sync.WaitGroup
	party.Add(3)
	worker.Handle(w, "meet", func(context.Context, none) (any, error) { party.Done(); party.Wait(); return "met", nil })
	worker.Handle(w, "echo", identity[[]int])
	worker.Handle(w, "wait", wait)
	w.Main()
}

type process struct {
	*exec.Cmd
	t      *testing.T
	stdin  io.WriteCloser
	lines  *frame.Reader
	stderr bytes.Buffer
}

func start(t *testing.T, fault string) *process {
	self, err := os.Executable()
	require.NoError(t, err)
	p := &process{Cmd: exec.CommandContext(testkit.Context(t), self, "worker", fault), t: t}
	p.Env, p.Stderr = append(os.Environ(), "GORACE=atexit_sleep_ms=0"), &p.stderr
	p.stdin, err = p.StdinPipe()
	require.NoError(t, err)
	stdout, err := p.StdoutPipe()
	require.NoError(t, err)
	p.lines = frame.NewReader(stdout)
	require.NoError(t, p.Start())
	return p
}

// send writes lines, in which @ stands for the start of a message.
func (p *process) send(lines ...string) {
	_, err := fmt.Fprintln(p.stdin, strings.ReplaceAll(strings.Join(lines, "\n"), "@", `{"jsonrpc":"2.0",`))
	require.NoError(p.t, err)
}

// next sums up the next line: each reply as its id and its result or code, with those of a batch sorted.
func (p *process) next() string {
	line, err := p.lines.Line()
	require.NoError(p.t, err)
	if line[0] != '[' {
		return p.summary(line)
	}
	var replies []string
	for reply := range jsonx.Elements(line) {
		replies = append(replies, p.summary(reply))
	}
	slices.Sort(replies)
	return fmt.Sprint(replies)
}

func (p *process) summary(line []byte) string {
	m, fault := wire.Parse(line)
	require.Nil(p.t, fault)
	s := fmt.Sprint(m.ID, "=", m.Payload)
	if m.Error != nil {
		s = fmt.Sprint(m.ID, "=", m.Error.Code)
	}
	if m.Meta != nil && m.Meta.Retire {
		s += " retire"
	}
	return s
}

// exit returns the exit status of a worker that has nothing more to say.
func (p *process) exit() int {
	line, err := p.lines.Line()
	require.ErrorIs(p.t, err, io.EOF, string(line))
	_ = p.Wait()
	require.NotContains(p.t, p.stderr.String(), "DATA RACE")
	return p.ProcessState.ExitCode()
}

func (p *process) finish() int {
	require.NoError(p.t, p.stdin.Close())
	return p.exit()
}

func TestExitCodes(t *testing.T) {
	const job = `@"id":1,"method":"echo","params":[7]}`
	for name, c := range map[string]struct {
		fault, request, reply, stderr string
		status                        int
	}{
		"end of input":       {"none", job, "1=[7]", "shut down", 0},
		"failed shutdown":    {"shutdown", job, "1=[7]", "shutdown is broken", protocol.ExitFatal},
		"start in a job":     {"start", job, "1=-32041", "start is broken", protocol.ExitStartup},
		"start in handshake": {"start", `@"id":1,"method":"rpc.initialize","params":{"protocol":1}}`, "1=-32041", "start is broken", protocol.ExitStartup},
		"no version":         {"none", `@"id":1,"method":"rpc.initialize"}`, "1=-32042", "unsupported", protocol.ExitProtocol},
	} {
		t.Run(name, func(t *testing.T) {
			p := start(t, c.fault)
			p.send(c.request)
			assert.Equal(t, c.reply, p.next())
			assert.Equal(t, c.status, p.finish())
			assert.Contains(t, p.stderr.String(), c.stderr)
			assert.Equal(t, c.reply == "1=[7]", strings.Contains(p.stderr.String(), "shut down"), "the hook follows only a start")
		})
	}
}

func TestBatchesAndBadLinesAreAnsweredAndTheWorkerGoesOn(t *testing.T) {
	p := start(t, "none")
	for _, c := range [][2]string{
		{`[@"id":"a","method":"echo","params":[1]},@"method":"echo"},7,@"id":2,"method":"absent"}]`, `["a"=[1] 2=-32601 null=-32600]`},
		{`[@"method":"echo"},@"method":"rpc.unknown"}]` + "\n" + `@"method":"absent"}` + "\n \r\n[]", "null=-32600"},
		{`[@"id":3,"method":"rpc.initialize"}]`, "[3=-32600]"},
		{`[1,`, "null=-32700"},
		{`@"id":4}`, "4=-32600"},
		{`@"id":5,"method":"rpc.initialize","params":{"protocol":1}}`, "5=-32600"},
		{`@"id":6,"method":"echo","params":` + strings.Repeat("[", 513) + strings.Repeat("]", 513) + "}", "6=-32055"},
		{`@"id":null,"method":"echo","params":[2]}`, "null=[2]"},
	} {
		p.send(c[0])
		assert.Equal(t, c[1], p.next())
	}
	assert.Zero(t, p.finish())
}

func TestJobsRunAtOnceUpToTheConcurrency(t *testing.T) {
	p := start(t, "none")
	p.send(`[@"id":1,"method":"meet"},@"id":2,"method":"meet"},@"id":3,"method":"meet"}]`)
	assert.Equal(t, `[1="met" 2="met" 3="met"]`, p.next())

	p.send(`@"id":4,"method":"wait"}`, `@"id":5,"method":"wait"}`, `@"id":6,"method":"wait"}`, `@"id":7,"method":"echo","params":[7]}`,
		`@"method":"rpc.cancel","params":{"id":99}}`, `@"method":"rpc.cancel","params":{"id":5}}`)
	assert.Equal(t, "5=-32052", p.next())
	assert.Equal(t, "7=[7]", p.next(), "it had to wait for a slot")

	require.NoError(t, p.Process.Signal(syscall.SIGTERM))
	assert.ElementsMatch(t, []string{"4=-32052 retire", "6=-32052 retire"}, []string{p.next(), p.next()})
	assert.Zero(t, p.exit())
	assert.Contains(t, p.stderr.String(), "shut down")
}

func TestAFailedAfterJobHookRetiresTheWorker(t *testing.T) {
	p := start(t, "after")
	p.send(`@"id":1,"method":"echo","params":[1]}`)
	assert.Equal(t, "1=[1] retire", p.next())
	p.send(`@"id":2,"method":"echo","params":[2]}`)
	assert.Equal(t, "2=-32040 retire", p.next())
	assert.Zero(t, p.finish())
	assert.Contains(t, p.stderr.String(), "after is broken")
}
