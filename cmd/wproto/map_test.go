package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestMapResumesAfterItIsStopped(t *testing.T) {
	for name, stop := range map[string]func(*running){
		"kill": func(r *running) { r.signal(os.Kill) },
		"interrupts": func(r *running) {
			r.signal(os.Interrupt)
			r.await(r.stderr, "finishing")
			r.signal(os.Interrupt)
		},
	} {
		t.Run(name, func(t *testing.T) {
			const jobs = 3000 // more than the window, which the first job must not hold up
			dir := t.TempDir()
			in, out, ran, held := filepath.Join(dir, "in"), filepath.Join(dir, "out"), filepath.Join(dir, "ran"), filepath.Join(dir, "held")
			require.NoError(t, syscall.Mkfifo(held, 0o600))
			lines := fmt.Sprintf("[%q,\"slow\"]\n", held) + strings.Repeat(fmt.Sprintf("[%q,\"x\"]\n", ran), jobs)
			require.NoError(t, os.WriteFile(in, []byte(lines), 0o600))
			count := func(path string) int { data, _ := os.ReadFile(path); return strings.Count(string(data), "\n") }
			args := []string{"map", "record", "-j", "2", "--grace", "50ms", "--unordered", "--input", in, "--output", out, "--resume"}

			r := start(t, args...)
			require.Eventually(t, func() bool { return count(out) == jobs }, 20*time.Second, 5*time.Millisecond)
			said, err := command(t, args...).CombinedOutput()
			require.Error(t, err)
			require.Contains(t, string(said), "another wproto map is writing")
			stop(r)
			require.NotZero(t, r.status())
			require.Equal(t, jobs, count(out))

			require.NoError(t, os.Remove(held))
			require.NoError(t, command(t, args...).Run())
			require.Equal(t, []int{jobs + 1, jobs, 1}, []int{count(out), count(ran), count(held)})
		})
	}
}

func TestMapRefusesALongLineBeforeItEnds(t *testing.T) {
	r := start(t, "map", "echo", "--max-line", "1KiB")
	r.send("[1]\n" + strings.Repeat("x", 200_000))
	r.await(r.stdout, `"line":2,"status":"rejected"`)
	r.send("x\n[3]\n")
	r.await(r.stdout, `{"line":3,"status":"completed","result":3}`)
}
