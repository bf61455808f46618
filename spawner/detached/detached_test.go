package detached_test

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/detached"
)

func TestMain(m *testing.M) { testkit.Main(m) }

type store struct {
	*detached.Store
	t   *testing.T
	dir string
}

// open returns a store whose path is too long for a socket's address.
func open(t *testing.T) store {
	dir := filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	s, err := detached.Open(dir)
	require.NoError(t, err)
	return store{s, t, dir}
}

func spec(t *testing.T, method string, params any) detached.Spec {
	req, err := wproto.NewRequest(method, params)
	require.NoError(t, err)
	if method == wproto.RunCommand {
		return detached.Spec{Request: req}
	}
	return detached.Spec{Request: req, Config: spawner.Config{Command: testkit.PHP(t)}}
}

func shell(t *testing.T, script string, args ...string) detached.Spec {
	return spec(t, wproto.RunCommand, wproto.Command{Args: append([]string{"sh", "-c", script}, args...)})
}

func (s store) start(spec detached.Spec) detached.Job {
	job, err := s.Start(testkit.Context(s.t), spec)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		_ = s.Cancel(context.Background(), job.ID)
		_, _ = s.Wait(context.Background(), job.ID)
	})
	return job
}

func (s store) wait(job detached.Job, status wproto.Status) detached.Job {
	s.t.Helper()
	job, err := s.Wait(testkit.Context(s.t), job.ID)
	require.NoError(s.t, err)
	require.Equal(s.t, status, job.Status, job.Outcome.Err())
	return job
}

func (s store) requireEmpty() {
	left, _ := filepath.Glob(filepath.Join(s.dir, "[0-9a-f]*"))
	require.Empty(s.t, left)
}

func TestCommandHasItsPIDLogAndOutcome(t *testing.T) {
	s := open(t)
	job := s.start(shell(t, `echo $$; exit 3`))
	require.Equal(t, 3, *s.wait(job, wproto.Failed).Outcome.Error.ExitCode)
	require.Equal(t, []string{strconv.Itoa(job.PID)}, testkit.Lines(t, job.Log))
	require.ErrorIs(t, s.Signal(t.Context(), job.ID, syscall.SIGKILL), wproto.ErrNotRunning)
}

func TestWorkerJob(t *testing.T) {
	s := open(t)
	job := s.wait(s.start(spec(t, "pid", nil)), wproto.Completed)
	require.Equal(t, strconv.Itoa(job.PID), job.Outcome.Result.String())

	var got []byte
	job = s.wait(s.start(spec(t, "reverse", [][]byte{{0, 1, 255}})), wproto.Completed)
	require.NoError(t, job.Outcome.Result.Decode(&got))
	require.Equal(t, []byte{255, 1, 0}, got)

	withArgs := spec(t, "args", nil)
	withArgs.Config.Args = "<hello>"
	require.Equal(t, `"<hello>"`, s.wait(s.start(withArgs), wproto.Completed).Outcome.Result.String())
}

func TestWorkerThatCannotGiveAJobItsOutput(t *testing.T) {
	s, wrapped := open(t), spec(t, "print", []string{"", "a warning\n"})
	wrapped.Config.Command = testkit.StdioOnly(wrapped.Config.Command)
	job := s.wait(s.start(wrapped), wproto.Completed)
	require.Equal(t, `"printed"`, job.Outcome.Result.String())
	require.Contains(t, strings.Join(testkit.Lines(t, job.Log), "\n"), "a warning")
}

func TestSupervisorKeepsNothingOfItsStarter(t *testing.T) {
	var pipe [2]int
	require.NoError(t, syscall.Pipe(pipe[:])) // inheritable
	require.NoError(t, syscall.SetNonblock(pipe[0], true))
	s, fifo := open(t), testkit.NewFIFO(t)
	s.start(shell(t, `echo $PPID >$0; exec sleep 600`, fifo.Path))

	require.NoError(t, syscall.Close(pipe[1]))
	reader := os.NewFile(uintptr(pipe[0]), "pipe")
	defer reader.Close()
	require.NoError(t, reader.SetReadDeadline(time.Now().Add(testkit.Patience)))
	_, err := reader.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)

	supervisor, _ := strconv.Atoi(fifo.Next(t))
	session, _ := unix.Getsid(supervisor)
	require.Equal(t, supervisor, session)
	_, err = syscall.Wait4(-1, nil, syscall.WNOHANG, nil)
	require.ErrorIs(t, err, syscall.ECHILD)
}

func TestControl(t *testing.T) {
	s := open(t)
	job := s.start(shell(t, `exec sleep 600`))
	for _, step := range []struct {
		sig  syscall.Signal
		want wproto.Status
	}{{syscall.SIGSTOP, wproto.Paused}, {syscall.SIGCONT, wproto.Running}} {
		require.NoError(t, s.Signal(t.Context(), job.ID, step.sig))
		brief, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		now, err := s.Wait(brief, job.ID)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Equal(t, step.want, now.Status)
	}
	require.NoError(t, s.Signal(t.Context(), job.ID, syscall.SIGUSR1))
	require.Equal(t, "SIGUSR1", s.wait(job, wproto.Crashed).Outcome.Error.Signal)

	job = s.start(spec(t, "sleep", []int{testkit.Forever}))
	require.NoError(t, s.Cancel(t.Context(), job.ID))
	s.wait(job, wproto.Cancelled)
}

func TestWaitReturnsOnceATimedOutJobHasStopped(t *testing.T) {
	s, stubborn := open(t), shell(t, `trap '' TERM; exec sleep 600`)
	stubborn.Request.Timeout, stubborn.Config.Grace = 100*time.Millisecond, 100*time.Millisecond
	job := s.wait(s.start(stubborn), wproto.TimedOut)
	require.ErrorIs(t, syscall.Kill(job.PID, 0), syscall.ESRCH)
}

func TestRetryRecordsTheLastTry(t *testing.T) {
	s, twice := open(t), shell(t, `echo $$; exit 1`)
	twice.Retry = &wproto.RetryPolicy{Attempts: 2, Backoff: time.Millisecond}
	job := s.wait(s.start(twice), wproto.Failed)
	pids := testkit.Lines(t, job.Log)
	require.Len(t, pids, 2)
	require.Equal(t, pids[1], strconv.Itoa(job.PID))
}

func TestKilledSupervisorReadsAsCrashed(t *testing.T) {
	s := open(t)
	job := s.start(shell(t, `read _ <$0; kill -9 $PPID`, mkfifo(t, s.dir)))
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "gate"), []byte("\n"), 0))
	require.ErrorContains(t, s.wait(job, wproto.Crashed).Outcome.Err(), "supervisor")
}

func TestAbortedSupervisorLeavesItsReason(t *testing.T) {
	s := open(t)
	job := s.start(shell(t, `read _ <$0; kill -ABRT $PPID; exec sleep 600`, mkfifo(t, s.dir)))
	require.NoError(t, os.WriteFile(filepath.Join(s.dir, "gate"), []byte("\n"), 0))
	require.Contains(t, s.wait(job, wproto.Crashed).Outcome.Error.Stderr, "SIGABRT")
}

func mkfifo(t *testing.T, dir string) string {
	path := filepath.Join(dir, "gate")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	return path
}

func TestFailedStartLeavesNoRecord(t *testing.T) {
	s, badWorker, badLog := open(t), spec(t, "pid", nil), shell(t, "true")
	badWorker.Config.Command = []string{"sh", "-c", "echo broken >&2; exit 1"}
	badLog.Log = filepath.Join(s.dir, "missing/log")
	for want, bad := range map[string]detached.Spec{
		"broken": badWorker, "cannot open the log": badLog,
		"no-such-program": spec(t, wproto.RunCommand, wproto.Command{Args: []string{"no-such-program"}}),
	} {
		_, err := s.Start(t.Context(), bad)
		require.ErrorContains(t, err, want)
		s.requireEmpty()
	}
}

func TestAbandonedStartStopsTheWorker(t *testing.T) {
	s, fifo, slow := open(t), testkit.NewFIFO(t), spec(t, "pid", nil)
	slow.Config.Command = []string{"sh", "-c", `echo $$ >$0; exec sleep 600`, fifo.Path}
	slow.Config.Grace = 100 * time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	failed := make(chan error, 1)
	go func() {
		_, err := s.Start(ctx, slow)
		failed <- err
	}()
	pid, _ := strconv.Atoi(fifo.Next(t))
	cancel()
	require.ErrorIs(t, <-failed, context.Canceled)
	require.ErrorIs(t, syscall.Kill(pid, 0), syscall.ESRCH)
	s.requireEmpty()
}

func TestRecordsArePrivateAndHoldNoSecrets(t *testing.T) {
	s, secretive := open(t), shell(t, `test "$TOKEN" = "$0"`, "hunter2")
	secretive.Config.Env = []string{"TOKEN=hunter2"}
	s.wait(s.start(secretive), wproto.Completed)
	require.NoError(t, filepath.Walk(s.dir, func(path string, info fs.FileInfo, err error) error {
		if info.Mode().Type() != fs.ModeSocket {
			data, _ := os.ReadFile(path)
			require.NotContains(t, string(data), "hunter2")
			require.Zero(t, info.Mode()&0o077, path)
		}
		return err
	}))
}

// plant makes a job's directory with a record.
func (s store) plant(id, record string) string {
	path := filepath.Join(s.dir, id, "job.json")
	require.NoError(s.t, os.Mkdir(filepath.Dir(path), 0o700))
	require.NoError(s.t, os.WriteFile(path, []byte(record), 0o600))
	return path
}

const oldRecord = `{"version":1,"status":"completed","finished":"2001-01-01T00:00:00Z"}`

func TestVersionsAndPruning(t *testing.T) {
	s := open(t)
	s.plant("00000000000a", oldRecord)
	s.plant("00000000000b", `{"version":1,"status":"running","started":"2001-01-01T00:00:00Z"}`)
	future := s.plant("00000000000c", `{"version":2,"finished":"2001-01-01T00:00:00Z"}`)
	running := s.start(shell(t, "exec sleep 600"))
	jobs, err := s.List()
	require.ErrorContains(t, err, "format version 2")
	require.Len(t, jobs, 2, "a start prunes the old job, but not one whose crash has only now come to light")

	require.ErrorContains(t, s.Prune(0), "format version 2")
	require.FileExists(t, future)
	jobs, _ = s.List()
	require.Len(t, jobs, 1)
	require.Equal(t, running.ID, jobs[0].ID)
}

func TestALargeResultIsReadOnlyByThoseWhoWantIt(t *testing.T) {
	const size = 8 << 20
	s := open(t)
	job := s.wait(s.start(spec(t, "repeat", []any{"x", size})), wproto.Completed)
	require.Equal(t, size+2, job.Outcome.Result.Size())

	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	jobs, err := s.ListBrief()
	require.NoError(t, err)
	require.NoError(t, s.Prune(time.Hour))
	runtime.ReadMemStats(&after)
	require.Equal(t, wproto.Completed, jobs[0].Status)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(size/8))
}

func TestADamagedRecordIsReportedAndKept(t *testing.T) {
	for _, damaged := range []string{"", "[]", "\x00\x00", oldRecord[:len(oldRecord)-1], oldRecord[:20]} {
		s := open(t)
		path := s.plant("00000000000a", damaged)
		_, err := s.Get("00000000000a")
		require.ErrorContains(t, err, path, damaged)
		require.ErrorContains(t, s.Prune(0), path, damaged)
		require.FileExists(t, path)
	}
}

func TestPruneRemovesWhatAKilledStartLeft(t *testing.T) {
	s, longAgo := open(t), time.Now().Add(-2*time.Hour)
	left, starting, foreign := filepath.Join(s.dir, "00000000000a"), filepath.Join(s.dir, "00000000000b"), filepath.Join(s.dir, "notes")
	for _, dir := range []string{left, starting, foreign} {
		require.NoError(t, os.Mkdir(dir, 0o700))
	}
	require.NoError(t, os.Chtimes(left, longAgo, longAgo))
	require.NoError(t, os.Chtimes(foreign, longAgo, longAgo))
	require.NoError(t, s.Prune(0))
	require.NoDirExists(t, left)
	require.DirExists(t, starting)
	require.DirExists(t, foreign)
}

// From another machine, the sockets in a shared directory lead nowhere.
func TestAJobOnAnotherMachineIsNotCrashed(t *testing.T) {
	s := open(t)
	gate := mkfifo(t, s.dir)
	job := s.start(shell(t, `read _ <$0`, gate))
	require.NoError(t, os.Remove(filepath.Join(s.dir, job.ID, "control")))
	require.NoError(t, os.Remove(filepath.Join(s.dir, job.ID, "unsaved")))
	seen, err := s.Get(job.ID)
	cancelErr := s.Cancel(t.Context(), job.ID)
	require.NoError(t, os.WriteFile(gate, []byte("\n"), 0))

	require.NoError(t, err)
	require.Equal(t, wproto.Running, seen.Status)
	require.ErrorContains(t, cancelErr, "cannot be reached from this machine")
	s.wait(job, wproto.Completed)
}

func TestIDsAreChecked(t *testing.T) {
	s := open(t)
	s.plant("00000000000a", oldRecord)
	s.plant("00000000000b", oldRecord)
	for _, id := range []string{"", "./00000000000a", "00000000000b/../00000000000a", "ffffffffffff"} {
		_, err := s.Get(id)
		require.ErrorIs(t, err, detached.ErrNotFound, id)
	}
}

func TestWhereRecordsGo(t *testing.T) {
	root := t.TempDir()
	t.Setenv("TMPDIR", root)
	fallback := fmt.Sprintf("wproto-%d", os.Geteuid())
	for _, c := range []struct{ setting, xdg, home, want string }{
		{root + "/set", root, root, "set"}, {"", root, root, "wproto/jobs"}, {"", "", root, ".local/state/wproto/jobs"},
		{"", "", "", fallback}, {"", "relative", os.DevNull, fallback},
	} {
		t.Setenv("WPROTO_STATE_DIR", c.setting)
		t.Setenv("XDG_STATE_HOME", c.xdg)
		t.Setenv("HOME", c.home)
		_, err := detached.Open("")
		require.NoError(t, err)
		require.NoError(t, os.Remove(filepath.Join(root, c.want)))
	}
}

func TestSharedDirectoriesAreRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.Chmod(dir, 0o777))
	_, err := detached.Open(dir)
	require.ErrorContains(t, err, "other users can write")

	require.NoError(t, os.Chmod(dir, 0o700))
	if os.Chown(dir, os.Geteuid()+1, -1) != nil {
		dir = "/" // only root can give a directory away, and this one is root's
	}
	_, err = detached.Open(dir)
	require.ErrorContains(t, err, "belongs to another user")
}
