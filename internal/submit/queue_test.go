package submit

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/cluster"
)

func TestAClosedSenderRejectsJobs(t *testing.T) {
	conn, err := nats.Connect(testkit.NATS(t).URL)
	require.NoError(t, err)
	queue, err := cluster.Open(t.Context(), conn, cluster.Config{Queue: "jobs"})
	require.NoError(t, err)
	disconnect := func() {
		require.NoError(t, queue.Close())
		conn.Close()
	}
	s := newSender(queue, disconnect, Owned, spawner.Config{})
	s.close()
	_, err = wproto.Submit(t.Context(), s, "pid", nil)
	require.ErrorIs(t, err, wproto.ErrRejected)
	require.ErrorIs(t, err, wproto.ErrClosed)
}
