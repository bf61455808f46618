package detached_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner/detached"
)

// The records in testdata/v1 are as the first release wrote them. Never edit them.
func TestReleasedRecordsOpenWhole(t *testing.T) {
	s := open(t)
	require.NoError(t, os.CopyFS(s.dir, os.DirFS("testdata/v1")))
	jobs, err := s.List()
	require.NoError(t, err)
	require.Len(t, jobs, 7)
	var statuses []wproto.Status
	for _, job := range jobs {
		statuses = append(statuses, job.Status)
		assert.Equal(t, job.Status, job.Outcome.Status())
	}
	require.Equal(t, []wproto.Status{"completed", "failed", "failed", "crashed", "crashed", "completed", "crashed"}, statuses)
	thumbnail, charge, exited, killed, orphaned, labelled, running := jobs[0], jobs[1], jobs[2], jobs[3], jobs[4], jobs[5], jobs[6]

	brief, err := s.ListBrief()
	require.NoError(t, err)
	assert.Zero(t, brief[0].Outcome)
	for i, job := range brief {
		assert.Equal(t, jobs[i].Status, job.Status)
		assert.True(t, jobs[i].Finished.Equal(job.Finished))
	}

	type image struct {
		Name  string `json:"name"`
		ID    int64  `json:"id"`
		Image []byte `json:"image"`
	}
	var result image
	require.NoError(t, thumbnail.Outcome.Result.Decode(&result))
	assert.Equal(t, image{"<café>", 9007199254740993, []byte{0, 1, 255}}, result)
	assert.Equal(t, "php thumbnail", thumbnail.Program+" "+thumbnail.Method)

	e := charge.Outcome.Error
	assert.Equal(t, 402, e.Code)
	assert.Equal(t, "card declined", e.Message)
	assert.Equal(t, `Wproto\Exception\JobException`, e.Type)
	assert.Equal(t, "/tmp/app/worker.php", e.File)
	assert.Equal(t, 4, e.Line)
	assert.Contains(t, e.Trace, "Worker->run()")
	assert.Equal(t, "no funds", e.Cause.Message)
	assert.True(t, e.Permanent)
	assert.JSONEq(t, `{"retry_after":30}`, e.Details.String())

	assert.Equal(t, new(3), exited.Outcome.Error.ExitCode)
	assert.Equal(t, "no rule\n", exited.Outcome.Error.Stderr)
	assert.Equal(t, "SIGKILL", killed.Outcome.Error.Signal)
	assert.Equal(t, killed.PID, killed.Outcome.Error.PID)
	assert.ErrorContains(t, orphaned.Outcome.Err(), "supervisor was killed")

	assert.Equal(t, detached.Job{
		ID: "3b4c39dda2be", Status: wproto.Completed, PID: 24380, Log: "/tmp/caf\xe9.log", Program: "true", Method: wproto.RunCommand,
		Name: "backup", Tag: "nightly",
		Started: time.Date(2027, 1, 4, 17, 56, 45, 520171869, time.UTC), Finished: time.Date(2027, 1, 4, 17, 56, 45, 522909718, time.UTC),
	}, labelled)

	assert.Equal(t, 24405, running.PID)
	assert.ErrorContains(t, running.Outcome.Err(), "the machine went down")
	assert.ErrorIs(t, s.Cancel(t.Context(), running.ID), wproto.ErrNotRunning)
}
