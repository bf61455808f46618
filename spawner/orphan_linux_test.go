package spawner_test

import (
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// A subreaper gets its descendants' orphans, as PID 1 does.
func TestAHostThatAdoptsOrphansLeavesNoZombie(t *testing.T) {
	t.Parallel()
	if host := asHost(t, `exec "$@"`); host != nil {
		requirePasses(t, host)
		return
	}
	require.NoError(t, unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
	pool, _ := open(t, spawner.Config{})
	requireReaped := func(field string) {
		pid, err := strconv.Atoi(field)
		require.NoError(t, err)
		require.Eventually(t, func() bool { return syscall.Kill(pid, 0) != nil }, testkit.Patience, time.Millisecond)
	}
	told := testkit.NewFIFO(t)
	job := launch(t, pool, script(`brief=$(sleep 0.1 >/dev/null & echo $!); sleep 600 & echo $brief $! >"$1"; wait`, told.Path))
	pids := strings.Fields(told.Next(t))
	requireReaped(pids[0])
	require.NoError(t, job.Signal(syscall.SIGKILL))
	requireReaped(pids[1])
}
