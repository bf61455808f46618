package jobfile

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
)

// away is a queue whose server does not answer.
type away struct{ asked int }

func (*away) Stores() bool { return true }

func (a *away) Begin(context.Context, wproto.Request) (*wproto.Job, CutShort, error) {
	a.asked++
	return nil, nil, errors.New("cannot tell whether it was stored")
}

func TestAJobThatMayHaveBeenStoredIsLeftForTheNextRun(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "in"), []byte("[1]\n[2]\n"), 0o600))
	input, err := os.Open(filepath.Join(dir, "in"))
	require.NoError(t, err)
	defer input.Close()
	spec := &Spec{Method: "m", Limit: 100}
	results, err := Target{Path: filepath.Join(dir, "out")}.Open(input, spec)
	require.NoError(t, err)
	defer results.Close()
	run, queue := spec.Start(results.Input(), results, 1), &away{}
	for outcome := range run.Outcomes(t.Context(), queue) {
		t.Errorf("an outcome was given: %v", outcome.Error)
	}
	require.ErrorContains(t, run.Err(), "cannot tell")
	require.Equal(t, 1, queue.asked)
}
