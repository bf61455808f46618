package main

import (
	"bufio"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"
	"github.com/rogpeppe/go-internal/testscript"
	"github.com/stretchr/testify/require"
)

var worker, _ = filepath.Abs("../../conformance/workers/php/worker.php")

func TestMain(m *testing.M) {
	os.Setenv("GORACE", "atexit_sleep_ms=0")
	testscript.Main(m, map[string]func(){"wproto": main, "hopper": hopper, "greeter": greeter, "chatty": chatty, "stepper": stepper})
}

func TestScripts(t *testing.T) { runScripts(t, "testdata", "") }

// runScripts runs a directory of scripts, with $VIA as a command to put before the worker's.
func runScripts(t *testing.T, dir, via string) {
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			env.Setenv("WORKER", worker)
			env.Setenv("VIA", via)
			env.Setenv("GORACE", os.Getenv("GORACE"))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// status N CMD... runs a command that must exit with N.
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				got := 0
				if err := ts.Exec(args[1], args[2:]...); err != nil {
					exit, ok := err.(*exec.ExitError) //nolint:errorlint // Exec does not wrap it
					if !ok {
						ts.Fatalf("%v", err)
					}
					got = exit.ExitCode()
				}
				if strconv.Itoa(got) != args[0] {
					ts.Fatalf("exit status %d, want %s", got, args[0])
				}
			},
		},
	})
}

func program(t *testing.T, args ...string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute) // outlives later cleanups
	t.Cleanup(cancel)
	return exec.CommandContext(ctx, "wproto", args...)
}

func command(t *testing.T, args ...string) *exec.Cmd {
	return program(t, append(args, "--", "php", worker)...)
}

// running is a wproto process whose stdin stays open.
type running struct {
	*exec.Cmd
	t              *testing.T
	stdin          io.Writer
	stdout, stderr *bufio.Scanner
	closeStdout    func() error
}

func start(t *testing.T, args ...string) *running { return launch(t, command(t, args...)) }

func launch(t *testing.T, cmd *exec.Cmd) *running {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	stdin, _ := cmd.StdinPipe()
	stdout, _ := cmd.StdoutPipe()
	stderr, _ := cmd.StderrPipe()
	require.NoError(t, cmd.Start())
	return &running{cmd, t, stdin, bufio.NewScanner(stdout), bufio.NewScanner(stderr), stdout.Close}
}

func (r *running) send(s string) {
	_, err := io.WriteString(r.stdin, s)
	require.NoError(r.t, err)
}

func (r *running) await(lines *bufio.Scanner, text string) string {
	r.t.Helper()
	for lines.Scan() {
		if strings.Contains(lines.Text(), text) {
			return lines.Text()
		}
	}
	r.t.Fatalf("the output ended without %q", text)
	return ""
}

// rest returns what is left of stdout.
func (r *running) rest() (lines []string) {
	for r.stdout.Scan() {
		lines = append(lines, r.stdout.Text())
	}
	return lines
}

// signal reaches the whole process group, as a terminal's Ctrl-C does.
func (r *running) signal(sig os.Signal) {
	require.NoError(r.t, syscall.Kill(-r.Process.Pid, sig.(syscall.Signal)))
}

func (r *running) status() int {
	_ = r.Wait()
	return r.ProcessState.ExitCode()
}

// gate returns params for a record job that runs for ms, and a function that lets it begin and waits until it has.
func gate(t *testing.T, ms int) (params string, begin func()) {
	fifo := filepath.Join(t.TempDir(), "gate")
	require.NoError(t, syscall.Mkfifo(fifo, 0o600))
	return `[` + strconv.Quote(fifo) + `,"done",` + strconv.Itoa(ms) + `]`, func() {
		_, err := os.ReadFile(fifo)
		require.NoError(t, err)
	}
}

func TestMapDrainsAtTheFirstSignal(t *testing.T) {
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		s := newSteps(t)
		s.write("hold", "1")
		r := s.start("map", "step", "--lines", "name", "--", "stepper")
		r.send("1\nhalf a li")
		s.await("held", 1)
		r.signal(sig)
		r.await(r.stderr, "finishing")
		s.remove("hold")
		require.Equal(t, []string{`{"line":1,"status":"completed","result":"1"}`}, r.rest())
		require.Equal(t, 130, r.status())
	}
}

func TestSecondInterruptStopsTheJob(t *testing.T) {
	params, begin := gate(t, 600_000)
	r := start(t, "map", "record")
	r.send(params + "\n")
	begin()
	r.signal(os.Interrupt)
	r.await(r.stderr, "finishing")
	r.signal(os.Interrupt)
	r.await(r.stdout, `{"line":1,"status":"cancelled"`)
	require.Equal(t, 130, r.status())

	r = start(t, "call", "record", params)
	begin()
	r.signal(os.Interrupt)
	r.await(r.stderr, "waiting")
	r.signal(os.Interrupt)
	r.await(r.stderr, "wproto: cancelled")
	require.Equal(t, 130, r.status())
}

func TestMapEndsQuietlyOnAClosedPipe(t *testing.T) {
	r := start(t, "map", "pid", "-j", "1")
	r.send("[]\n")
	_, result, _ := strings.Cut(r.await(r.stdout, "completed"), `"result":`)
	pid, err := strconv.Atoi(strings.TrimSuffix(result, "}"))
	require.NoError(t, err)
	require.NoError(t, r.closeStdout())
	r.send("[]\n")
	require.False(t, r.stderr.Scan(), r.stderr.Text())
	require.Equal(t, 141, r.status())
	require.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
}

func TestServeSignals(t *testing.T) {
	for _, c := range []struct {
		signal os.Signal
		ms     int
		reply  string
	}{{syscall.SIGTERM, 600_000, `"code":-32052`}, {os.Interrupt, 200, `"result":"done"`}} {
		params, begin := gate(t, c.ms)
		r := start(t, "serve")
		r.send(`{"jsonrpc":"2.0","id":1,"method":"record","params":` + params + "}\n")
		begin()
		r.signal(c.signal)
		r.await(r.stdout, c.reply)
		require.Equal(t, 0, r.status())
	}
}

func TestMapSharesATerminal(t *testing.T) {
	const jobs = 3000
	input := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(input, []byte(strings.Repeat(`["","hi\u001b[2J\n"]`+"\n", jobs)+"oops\n"), 0o600))
	cmd := command(t, "map", "print", "--input", input)
	terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Rows: 24, Cols: 80})
	require.NoError(t, err)
	defer terminal.Close()
	raw, _ := io.ReadAll(terminal) // ends with EIO
	require.Error(t, cmd.Wait())

	require.Regexp(t, `0% \|.*0 completed`, string(raw))
	results, last := 0, ""
	for line := range strings.SplitSeq(strings.TrimSuffix(string(raw), "\r\n"), "\r\n") {
		pieces := strings.Split(line, eraseLine)
		last = pieces[len(pieces)-1] // what stays on the screen
		require.Regexp(t, `^(\{"line":\d+,.*\}|\S+ \[INFO\]  worker output: [^|\x1b]*|wproto: .*)$`, last)
		if last[0] == '{' {
			results++
		}
	}
	require.Equal(t, jobs+1, results)
	require.Contains(t, last, "wproto: 3000 completed, 1 failed in ")
}
