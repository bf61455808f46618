package spawner

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
)

// CTL-2
func TestASignalIsRefusedOnceTheWorkerHasTakenALaterTicket(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM, syscall.SIGSTOP} {
		simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
			job, later, f := r.sendAhead()
			reply := f.end(0)
			require.Equal(t, wproto.Running, job.Status(), "the host has not seen the reply")
			require.ErrorIs(t, job.Signal(sig), wproto.ErrNotRunning)
			assert.Empty(t, f.told())

			reply()
			assert.Equal(t, wproto.Completed, job.Status())
			assert.Equal(t, wproto.Running, later.Status())
			f.end(0)()
			assert.Equal(t, wproto.Completed, later.Status())
		})
	}
}

func TestASignalThatDoesNotExistCostsNoWorker(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		job, f := r.start(t.Context())
		require.ErrorIs(t, job.Signal(999), syscall.EINVAL)
		f.end(0)()
		assert.Empty(t, f.told())
	})
}
