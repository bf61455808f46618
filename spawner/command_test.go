package spawner_test

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// script is a command that runs shell code, in which $1 and so on are the args.
func script(code string, args ...string) wproto.Command {
	return wproto.Command{Args: testkit.Shell(code, args...)}
}

func launch(t *testing.T, r wproto.Runner, c wproto.Command, opts ...wproto.Option) *wproto.Job {
	t.Helper()
	job, err := wproto.Submit(testkit.Context(t), r, wproto.RunCommand, c, append([]wproto.Option{wproto.CaptureOutput()}, opts...)...)
	require.NoError(t, err)
	return job
}

// printed runs a command that must complete, and returns its stdout.
func printed(t *testing.T, r wproto.Runner, c wproto.Command, opts ...wproto.Option) string {
	t.Helper()
	job := launch(t, r, c, opts...)
	testkit.Result[any](t, job)
	stdout, _ := job.Output()
	return string(stdout)
}

// lingering starts a command that has a child and never ends, and returns once both are there.
func lingering(t *testing.T, r wproto.Runner, prelude string, opts ...wproto.Option) (job *wproto.Job, child int) {
	t.Helper()
	begun := testkit.NewFIFO(t)
	job = launch(t, r, script(prelude+`sleep 600 & echo $! >"$1"; wait`, begun.Path), opts...)
	child, err := strconv.Atoi(begun.Next(t))
	require.NoError(t, err)
	awaitRunning(t, job)
	return job, child
}

func awaitRunning(t *testing.T, job *wproto.Job) {
	t.Helper()
	require.Eventually(t, func() bool { return job.Status() == wproto.Running }, testkit.Patience, time.Millisecond)
}

// CMD-1: no shell reads the arguments, and the command leads a process group.
func TestCommandArgumentsStayText(t *testing.T) {
	pool, _ := open(t, spawner.Config{})
	args := []string{"$HOME", "`id`", "a b", "; exit 3", "*", "", `'"\`, "line\nbreak", "é"}
	assert.Equal(t, strings.Join(args, "|")+"|", printed(t, pool, wproto.Command{Args: append([]string{"printf", "%s|"}, args...)}))

	job, _ := lingering(t, pool, "")
	group, err := syscall.Getpgid(job.PID())
	require.NoError(t, err)
	assert.Equal(t, job.PID(), group)
}

func TestCommandDirectoryAndEnvironment(t *testing.T) {
	t.Setenv("FROM_HOST", "host")
	dir, err := filepath.EvalSymlinks(t.TempDir())
	require.NoError(t, err)
	require.NoError(t, os.Symlink("/bin/sh", filepath.Join(dir, "local")))
	pool, _ := open(t, spawner.Config{Env: []string{"FROM_POOL=pool", "BOTH=pool"}})

	assert.Equal(t, dir+"\n", printed(t, pool, wproto.Command{Args: []string{"./local", "-c", "pwd -P"}, Dir: dir}))
	assert.Equal(t, "host\npool\na=b c\n",
		printed(t, pool, wproto.Command{Args: []string{"printenv", "FROM_HOST", "FROM_POOL", "BOTH"}, Env: []string{"BOTH=a=b c"}}))
	assert.Equal(t, "ONLY=1\n", printed(t, pool, wproto.Command{Args: []string{"env"}, Env: []string{"ONLY=1"}, ClearEnv: true}))
	assert.Empty(t, printed(t, pool, wproto.Command{Args: []string{"env"}, ClearEnv: true}))
}

func TestCommandInput(t *testing.T) {
	pool, _ := open(t, spawner.Config{})
	cat, data := wproto.Command{Args: []string{"cat"}}, binary(1<<20)
	path := filepath.Join(t.TempDir(), "input")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()

	assert.Empty(t, printed(t, pool, cat))
	assert.True(t, string(data) == printed(t, pool, wproto.Command{Args: cat.Args, Stdin: data}), "bytes")
	assert.True(t, string(data) == printed(t, pool, cat, wproto.WithStdin(bytes.NewReader(data))), "a reader")
	assert.True(t, string(data) == printed(t, pool, cat, wproto.WithStdin(file)), "a file")
	assert.Equal(t, "unread\n", printed(t, pool, wproto.Command{Args: []string{"echo", "unread"}, Stdin: data}))

	silent, keyboard := io.Pipe()
	defer keyboard.Close()
	assert.Equal(t, "done\n", printed(t, pool, script("echo done"), wproto.WithStdin(silent)), "input that never ends")
}

func TestCommandOutputIsExact(t *testing.T) {
	pool, _ := open(t, spawner.Config{})
	data := binary(300_000)
	c := script(`tee "$1"; cat "$1" >&2; printf end`, filepath.Join(t.TempDir(), "copy"))
	c.Stdin = data
	job := launch(t, pool, c)
	testkit.Result[any](t, job)
	requireOutput(t, job, string(data)+"end", string(data))

	var stdout, stderr bytes.Buffer
	_, err := wproto.Call[any](testkit.Context(t), pool, wproto.RunCommand, c, wproto.WithOutput(&stdout, &stderr))
	require.NoError(t, err)
	assert.True(t, stdout.String() == string(data)+"end" && stderr.String() == string(data), "live output")
}

func TestCommandOutcomes(t *testing.T) {
	pool, _ := open(t, spawner.Config{})
	e := testkit.Failure(t, launch(t, pool, script("echo why >&2; exit 3")), wproto.Failed)
	assert.Equal(t, new(3), e.ExitCode)
	assert.Contains(t, e.Stderr, "why")

	e = testkit.Failure(t, launch(t, pool, script("kill -USR1 $$")), wproto.Crashed)
	assert.Equal(t, "SIGUSR1", e.Signal)
	assert.Nil(t, e.ExitCode)

	text := filepath.Join(t.TempDir(), "text")
	require.NoError(t, os.WriteFile(text, nil, 0o600))
	for program, code := range map[string]int{"wproto-absent": 127, text + "-absent": 127, text: 126} {
		e = refusal(t, pool, wproto.Command{Args: []string{program}})
		assert.Equal(t, wproto.Rejected, e.Status(), program)
		assert.Equal(t, &code, e.ExitCode, program)
		assert.Contains(t, e.Message, program)
	}
	e = refusal(t, pool, wproto.Command{Args: []string{"true"}, Dir: text + "-nowhere"})
	assert.Equal(t, wproto.Rejected, e.Status())
	assert.Contains(t, e.Message, text+"-nowhere")
	assert.ErrorIs(t, refusal(t, pool, wproto.Command{}), wproto.ErrInvalidParams)

	_, err := wproto.Call[any](testkit.Context(t), pool, "echo", []any{1})
	assert.ErrorIs(t, err, wproto.ErrRejected, "a pool without a worker command runs no methods")
}

// refusal returns a command's error, whether it comes from Submit or as the outcome.
func refusal(t *testing.T, r wproto.Runner, c wproto.Command) (e *wproto.Error) {
	t.Helper()
	_, err := wproto.Call[any](testkit.Context(t), r, wproto.RunCommand, c)
	require.ErrorAs(t, err, &e)
	return e
}

func TestCommandsShareTheBoundWithWorkerJobs(t *testing.T) {
	pool, _ := open(t, spawner.Config{Command: testkit.Go(t, 1), Workers: 2})
	held := testkit.Occupy(testkit.Context(t), t, pool)
	command, _ := lingering(t, pool, "")
	brief := wproto.WithQueueTimeout(50 * time.Millisecond)
	assert.True(t, testkit.Failure(t, launch(t, pool, script("true"), brief), wproto.TimedOut).NotStarted)
	assert.True(t, testkit.Failure(t, submit(t, pool, "pid", nil, brief), wproto.TimedOut).NotStarted)

	command.Cancel()
	assert.Equal(t, "1", echo(t, pool, "1"))
	lingering(t, pool, "")
	held.Cancel()
	assert.Equal(t, "free\n", printed(t, pool, script("echo free")))
}

func TestStoppingACommandEndsItsDescendants(t *testing.T) {
	const deaf = `trap "" TERM; `
	pool, _ := open(t, spawner.Config{Grace: shortGrace})
	for _, prelude := range []string{"", deaf} {
		job, child := lingering(t, pool, prelude)
		queued := launch(t, pool, script("true"))
		queued.Cancel()
		assert.True(t, testkit.Failure(t, queued, wproto.Cancelled).NotStarted)
		job.Cancel()
		assert.False(t, testkit.Failure(t, job, wproto.Cancelled).NotStarted)
		requireGone(t, child)
	}

	job := launch(t, pool, script(deaf+"sleep 600"), wproto.WithTimeout(30*time.Millisecond))
	_ = testkit.Failure(t, job, wproto.TimedOut)
	awaitStopped(t, job)
	requireGone(t, job.PID())

	left, err := strconv.Atoi(printed(t, pool, script(`sleep 600 & printf $!`)))
	require.NoError(t, err)
	requireGone(t, left)

	job, child := lingering(t, pool, deaf)
	require.NoError(t, pool.Close())
	_ = testkit.Failure(t, job, wproto.Cancelled)
	requireGone(t, child)
}

func TestCancellingACommandBeginsWithSIGTERM(t *testing.T) {
	pool, _ := open(t, spawner.Config{Grace: time.Minute})
	job, _ := lingering(t, pool, `trap "echo tidied; exit 1" TERM; `)
	pause(t, job) // a paused command has to hear it too
	job.Cancel()
	_ = testkit.Failure(t, job, wproto.Cancelled)
	stdout, _ := job.Output()
	assert.Equal(t, "tidied\n", string(stdout))
}

func TestPausingACommand(t *testing.T) {
	pool, _ := open(t, spawner.Config{})
	input, keyboard := io.Pipe()
	started := make(chan int, 1)
	job := launch(t, pool, script("echo $$; exec cat"), wproto.WithStdin(input), wproto.OnStart(func(pid int) { started <- pid }))
	awaitRunning(t, job)
	pause(t, job)
	require.NoError(t, keyboard.Close())
	require.NoError(t, job.Resume())
	testkit.Result[any](t, job)
	requireOutput(t, job, strconv.Itoa(<-started)+"\n", "")
	assert.ErrorIs(t, job.Pause(), wproto.ErrNotRunning)
}

func TestRetriedCommandGetsItsInputAgain(t *testing.T) {
	pool, _ := open(t, spawner.Config{})
	path := filepath.Join(t.TempDir(), "tries")
	c := script(`cat >>"$1"; test $(wc -l <"$1") -eq 3 && echo third`, path)
	c.Stdin = []byte("try\n")
	assert.Equal(t, "third\n", printed(t, wproto.Retry(pool, wproto.RetryPolicy{Backoff: time.Millisecond}), c))
	assert.Equal(t, []string{"try", "try", "try"}, testkit.Lines(t, path))
}

func onTerminal(c wproto.Command) wproto.Command {
	c.Terminal = &wproto.Size{Rows: 31, Cols: 97}
	return c
}

func TestCommandOnATerminal(t *testing.T) {
	pool, _ := open(t, spawner.Config{})
	job := launch(t, pool, onTerminal(script(`test -t 0 && test -t 1 && stty size </dev/tty >&2`)))
	testkit.Result[any](t, job)
	requireOutput(t, job, "31 97\r\n", "")

	typed := onTerminal(script(`x=$(cat); echo "got $x"`))
	typed.Stdin = []byte("hello\n")
	assert.Contains(t, printed(t, pool, typed), "got hello\r\n")

	sizes, ready := make(chan wproto.Size, 1), testkit.NewFIFO(t)
	input, keyboard := io.Pipe()
	defer keyboard.Close()
	job = launch(t, pool, onTerminal(script(`trap 'stty size </dev/tty >"$1"; read x; echo "got $x"; exit' WINCH; echo >"$1"; while :; do sleep 0.01; done`, ready.Path)),
		wproto.WithResize(sizes), wproto.WithStdin(input))
	ready.Next(t)
	sizes <- wproto.Size{Rows: 50, Cols: 132}
	assert.Equal(t, "50 132", ready.Next(t))
	_, err := io.WriteString(keyboard, "live\n")
	require.NoError(t, err)
	testkit.Result[any](t, job)
	requireOutput(t, job, "live\r\ngot live\r\n", "")
}

// Reading a terminal whose command has gone fails with EIO, which is the end of output and no error.
func TestLastBytesOfATerminalArrive(t *testing.T) {
	pool, _ := open(t, spawner.Config{})
	for _, size := range []int{1, 1, 1, 4095, 4096, 4097, 200_000} {
		got := printed(t, pool, onTerminal(wproto.Command{Args: []string{"head", "-c", strconv.Itoa(size), "/dev/zero"}}))
		require.Equal(t, size, len(got))
	}
}

func TestCommandsLeakNoDescriptor(t *testing.T) {
	pool, _ := open(t, spawner.Config{Command: testkit.Go(t, 1)})
	round := func() int {
		printed(t, pool, wproto.Command{Args: []string{"cat"}, Stdin: []byte("x")})
		printed(t, pool, onTerminal(script("echo x")))
		printed(t, pool, script("cat"), wproto.WithStdin(strings.NewReader("x")))
		assert.ErrorIs(t, refusal(t, pool, wproto.Command{Args: []string{"/"}}), wproto.ErrRejected)
		assert.ErrorIs(t, refusal(t, pool, onTerminal(wproto.Command{Args: []string{"true"}, Dir: "/dev/null"})), wproto.ErrRejected)
		return descriptors(t)
	}
	before := round()
	for range 5 {
		round()
	}
	require.Eventually(t, func() bool { return descriptors(t) <= before }, testkit.Patience, time.Millisecond)
	assert.Empty(t, printed(t, pool, script(`for n in 3 4 5 6 7 8 9; do if test -e /dev/fd/$n; then echo $n; fi; done`)), "inherited")
}

func descriptors(t *testing.T) int {
	entries, err := os.ReadDir("/dev/fd")
	assert.NoError(t, err)
	return len(entries)
}
