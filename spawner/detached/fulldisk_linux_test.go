package detached_test

import (
	"os"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner/detached"
)

// limitFiles stands in for a full disk: the process can write no file past size. It returns what makes room again.
func limitFiles(t *testing.T, pid int, size uint64) (lift func()) {
	var old unix.Rlimit
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, nil, &old))
	require.NoError(t, unix.Prlimit(pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: old.Max}, nil))
	return func() { _ = unix.Prlimit(pid, unix.RLIMIT_FSIZE, &old, nil) } // it may have exited
}

// gated is a job that waits to be released before it returns a result of 100,002 bytes.
type gated struct {
	detached.Job
	supervisor int
	release    func()
}

func (s store) startGated() gated {
	pids, gate := testkit.NewFIFO(s.t), mkfifo(s.t, s.dir)
	script := `require $argv[1]; file_put_contents($argv[2], "$argv[4]\n"); $w = new Wproto\Worker();
		$w->handle('large', fn () => str_repeat(file_get_contents($argv[3]), 100000)); $w->run();`
	large := spec(s.t, "large", nil)
	large.Config.Command = testkit.Shell(`exec "$@" $PPID`, "php", "-r", script, testkit.Path("sdk/php/autoload.php"), pids.Path, gate)
	job := s.start(large)
	supervisor, err := strconv.Atoi(pids.Next(s.t))
	require.NoError(s.t, err)
	return gated{job, supervisor, func() { require.NoError(s.t, os.WriteFile(gate, []byte("x"), 0)) }}
}

func TestAFullLogStopsTheJob(t *testing.T) {
	s := open(t)
	for _, printing := range []detached.Spec{shell(t, "echo lost; exec sleep 600"), spec(t, "print", []string{"lost"})} {
		printing.Log = "/dev/full"
		job := s.wait(s.start(printing), wproto.Failed)
		assert.ErrorContains(t, job.Outcome.Err(), "/dev/full: no space left on device")
		assert.ErrorIs(t, syscall.Kill(job.PID, 0), syscall.ESRCH)
	}
}

func TestTheLastRecordTakesTheRoomThatWasSetAside(t *testing.T) {
	s := open(t)
	job := s.start(shell(t, "exec sleep 600"))
	reserved, err := os.Stat(filepath.Join(s.dir, job.ID, "job.reserved"))
	require.NoError(t, err)
	require.NoError(t, s.Cancel(t.Context(), job.ID))
	s.wait(job, wproto.Cancelled)
	record, err := os.Stat(filepath.Join(s.dir, job.ID, "job.json"))
	require.NoError(t, err)
	assert.True(t, os.SameFile(reserved, record))
	assert.Less(t, record.Size(), reserved.Size())
}

func TestAnOutcomeThatCannotBeStoredIsHeldUntilItCan(t *testing.T) {
	s := open(t)
	job := s.startGated()
	lift := limitFiles(t, job.supervisor, 0)
	defer lift()
	require.NoError(t, s.Signal(t.Context(), job.ID, syscall.SIGSTOP))
	paused, err := s.Get(job.ID)
	require.NoError(t, err)
	assert.Equal(t, wproto.Paused, paused.Status)
	require.NoError(t, s.Signal(t.Context(), job.ID, syscall.SIGCONT))

	job.release()
	held := s.wait(job.Job, wproto.Completed)
	assert.Equal(t, 100_002, held.Outcome.Result.Size())
	assert.Contains(t, held.Unsaved, "file too large")
	assert.ErrorIs(t, s.Cancel(t.Context(), job.ID), wproto.ErrNotRunning)

	lift()
	require.True(t, proc.AwaitExit(job.supervisor))
	held.Unsaved = ""
	assert.Equal(t, held, s.wait(job.Job, wproto.Completed))
}

func TestAnOutcomeThatIsLostSaysHowTheJobEnded(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		s := open(t)
		job := s.startGated()
		limitFiles(t, job.supervisor, 4096)
		job.release()
		s.wait(job.Job, wproto.Completed)
		require.NoError(t, syscall.Kill(job.supervisor, sig))
		require.True(t, proc.AwaitExit(job.supervisor))
		assert.ErrorContains(t, s.wait(job.Job, wproto.Failed).Outcome.Err(), "the job ended as completed, but no record can be written")
	}
}

func TestASupervisorLetsGoOfAnOutcomeWhoseDirectoryIsGone(t *testing.T) {
	s := open(t)
	job := s.startGated()
	limitFiles(t, job.supervisor, 0)
	job.release()
	s.wait(job.Job, wproto.Completed)
	require.NoError(t, s.Prune(0))
	s.wait(job.Job, wproto.Completed)
	require.NoError(t, os.Rename(filepath.Join(s.dir, job.ID), filepath.Join(s.dir, "trash")))
	require.True(t, proc.AwaitExit(job.supervisor))
	s.requireEmpty()
}
