package testkit

import (
	"bufio"
	"context"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
)

// Forever is a number of milliseconds that outlasts any test.
const Forever = 600_000

// Call runs a job that must complete.
func Call[T any](t testing.TB, r wproto.Runner, method string, params ...any) T {
	t.Helper()
	return Result[T](t, Submit(t, r, method, params...))
}

// Submit starts a job that must be accepted, with params by position.
func Submit(t testing.TB, r wproto.Runner, method string, params ...any) *wproto.Job {
	t.Helper()
	job, err := wproto.Submit(Context(t), r, method, params)
	require.NoError(t, err)
	return job
}

// Result waits for a job that must complete.
func Result[T any](t testing.TB, job *wproto.Job) T {
	t.Helper()
	result, err := wproto.Result[T](Context(t), job)
	require.NoError(t, err)
	return result
}

// Failure waits for a job that must end with the given status, and returns its error.
func Failure(t testing.TB, job *wproto.Job, status wproto.Status) *wproto.Error {
	t.Helper()
	outcome, err := job.Wait(Context(t))
	require.NoError(t, err)
	require.Equal(t, status, outcome.Status(), "error: %v; result: %.200s", outcome.Err(), outcome.Result)
	return outcome.Error
}

// Occupy gives a test worker a job that runs until it is cancelled, and returns once its handler has really begun.
func Occupy(ctx context.Context, t testing.TB, r wproto.Runner) *wproto.Job {
	t.Helper()
	begun := NewFIFO(t)
	job, err := wproto.Submit(ctx, r, "record", []any{begun.Path, "begun", Forever})
	require.NoError(t, err)
	begun.Next(t)
	return job
}

// FIFO is a named pipe, through which a worker tells a test how far it has come. Writers to it never wait to open it.
type FIFO struct {
	Path  string
	file  *os.File
	lines *bufio.Reader
}

// NewFIFO returns a FIFO that lasts as long as the test.
func NewFIFO(t testing.TB) *FIFO {
	t.Helper()
	path := filepath.Join(t.TempDir(), "fifo")
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return &FIFO{Path: path, file: file, lines: bufio.NewReader(file)}
}

// Next waits for the next line, and returns it without its LF.
func (f *FIFO) Next(t testing.TB) string {
	t.Helper()
	require.NoError(t, f.file.SetReadDeadline(time.Now().Add(Patience)))
	line, err := f.lines.ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSuffix(line, "\n")
}

// Lines returns the lines of a file that jobs have recorded to. A file that nothing made has none.
func Lines(t testing.TB, path string) []string {
	t.Helper()
	data, err := os.ReadFile(path)
	if os.IsNotExist(err) {
		return nil
	}
	require.NoError(t, err)
	return strings.Split(strings.TrimSuffix(string(data), "\n"), "\n")
}
