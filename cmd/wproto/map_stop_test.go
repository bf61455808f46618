package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

const mapJobs = 40

// mapped is a map of steps, two at a time, over the file in.
type mapped struct {
	steps
	mode []string
	url  string // of its queue, if it has one
}

// eachMap runs a test on workers, on commands and on a queue.
func eachMap(t *testing.T, test func(*testing.T, mapped)) {
	t.Helper()
	for _, mode := range []string{"workers", "commands", "queue"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			m := mapped{steps: newSteps(t), mode: []string{"step", "--lines", "name", "-j", "2", "--", "stepper"}}
			m.write("in", numbers(1, mapJobs)...)
			switch mode {
			case "commands":
				m.mode = []string{"--exec", "-j", "2", "--", "stepper"}
			case "queue":
				m.url = testkit.NATS(t).URL
				q := queueAt(t, m.url)
				m.consume(q)
				m.mode = append([]string{"step", "--lines", "name"}, q.flags...)
			}
			test(t, m)
		})
	}
}

func (m mapped) args(flags ...string) []string {
	return slices.Concat([]string{"map", "--input", "in"}, flags, m.mode)
}

// awaitStream waits until one of the queue's streams is in a state, if there is a queue.
func (m mapped) awaitStream(name string, reached func(jetstream.StreamState) bool) {
	if m.url == "" {
		return
	}
	conn, err := nats.Connect(m.url)
	require.NoError(m.t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(m.t, err)
	require.Eventually(m.t, func() bool {
		stream, err := js.Stream(m.t.Context(), "wproto-jobs-"+name)
		return err == nil && reached(stream.CachedInfo().State)
	}, testkit.Patience, 5*time.Millisecond)
}

// stored says that a stream has taken that many messages.
func stored(messages uint64) func(jetstream.StreamState) bool {
	return func(s jetstream.StreamState) bool { return s.LastSeq >= messages }
}

// interrupt signals a map once it has submitted that many attempts and two of them are held. It returns what had run.
func (m mapped) interrupt(r *running, sig os.Signal, attempts uint64) []string {
	m.await("held", 2)
	m.awaitStream("jobs", stored(attempts))
	ran := m.lines("ran")
	r.signal(sig)
	r.await(r.stderr, "finishing")
	m.awaitStream("records", func(s jetstream.StreamState) bool { return s.Msgs >= attempts })
	m.remove("hold")
	return ran
}

func TestMapStartsNoJobAfterASignal(t *testing.T) {
	t.Parallel()
	eachMap(t, func(t *testing.T, m mapped) {
		m.write("hold", append(numbers(6, mapJobs), "1")...)
		r := m.start(m.args()...)
		ran := m.interrupt(r, os.Interrupt, mapJobs)
		require.ElementsMatch(t, ran, completed(t, r.rest()))
		require.Equal(t, 130, r.status())
		require.Equal(t, ran, m.lines("ran"))
	})
}

// Job 1 fails, and its retry waits behind the others or for its backoff. The jobs that end after it are behind a gap.
func TestResumeRunsWhatASignalLeft(t *testing.T) {
	t.Parallel()
	for backoff, attempts := range map[string]uint64{"1ns": mapJobs + 1, "1h": mapJobs} {
		t.Run(backoff, func(t *testing.T) {
			t.Parallel()
			eachMap(t, func(t *testing.T, m mapped) {
				m.write("fail", "1")
				m.write("hold", append(numbers(6, mapJobs), "1")...)
				r := m.start(m.args("--output", "out", "--retries", "1", "--backoff", backoff)...)
				m.await("held", 2)
				m.awaitStream("jobs", stored(mapJobs))
				m.write("next", numbers(6, mapJobs)...)
				require.NoError(t, os.Rename(filepath.Join(m.dir, "next"), filepath.Join(m.dir, "hold")))
				m.await("held", 3)
				ran := m.interrupt(r, syscall.SIGTERM, attempts)
				require.Equal(t, 130, r.status())
				require.Equal(t, ran, m.lines("ran"))
				require.Empty(t, m.lines("out"))

				m.remove("fail")
				m.run(0, m.args("--output", "out", "--retries", "1", "--backoff", "1ns", "--resume")...)
				require.Equal(t, numbers(1, mapJobs), completed(t, m.lines("out")))
				require.ElementsMatch(t, append(numbers(1, mapJobs), "1"), m.lines("ran"))
				require.Len(t, m.lines("out.resume"), 1)
			})
		})
	}
}

func TestALastAttemptStandsAfterASignal(t *testing.T) {
	t.Parallel()
	eachMap(t, func(t *testing.T, m mapped) {
		m.write("in", "1", "2")
		m.write("fail", "1")
		m.write("hold", "1.2", "2")
		args := m.args("--output", "out", "--resume", "--retries", "1", "--backoff", "1ns")
		r := m.start(args...)
		m.interrupt(r, os.Interrupt, 3)
		require.Equal(t, 130, r.status())
		require.Contains(t, m.run(1, args...), "resuming after 2 outcomes, of which 1 did not complete")
		require.ElementsMatch(t, []string{"1", "1", "2"}, m.lines("ran"))
	})
}

func TestResumeKeepsWhatEndedBehindASlowJob(t *testing.T) {
	t.Parallel()
	for name, signals := range map[string][]os.Signal{"kill": {os.Kill}, "interrupts": {os.Interrupt, syscall.SIGTERM}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			eachMap(t, func(t *testing.T, m mapped) {
				m.write("hold", "1")
				m.write("fail", "7")
				args := m.args("--output", "out")
				r := m.start(args...)
				m.await("held", 1)
				m.await("out.resume", mapJobs) // the plan, and all jobs but one
				for _, sig := range signals {
					r.signal(sig)
				}
				require.NotZero(t, r.status())
				require.Empty(t, m.lines("out"))
				require.Contains(t, m.run(1, args...), "out.resume has outcomes for out: add --resume")

				m.remove("hold")
				require.Contains(t, m.run(1, m.args("--output", "out", "--resume")...), "after 39 outcomes, of which 1 did not")
				out := m.lines("out")
				require.Contains(t, out[6], `{"line":7,"status":"failed"`)
				require.Equal(t, slices.Delete(numbers(1, mapJobs), 6, 7), completed(t, slices.Delete(out, 6, 7)))
				want := numbers(1, mapJobs)
				if m.url == "" || name != "kill" { // on a queue, the job outlives a kill
					want = append(want, "1")
				}
				require.ElementsMatch(t, want, m.lines("ran"))
			})
		})
	}
}

func TestOutcomesThatWaitGoWithTheirFile(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--resume", "--overwrite"} {
		s := newSteps(t)
		s.write("in", "1", "2")
		s.write("hold", "1")
		s.write("out")
		args := []string{"map", "--exec", "-j", "2", "--input", "in", "--output", "out", "--overwrite", "--", "stepper"}
		r := s.start(args...)
		s.await("out.resume", 2)
		r.signal(os.Kill)
		r.status()
		info, err := os.Stat(filepath.Join(s.dir, "out.resume"))
		require.NoError(t, err)
		require.EqualValues(t, 0o600, info.Mode().Perm(), "it is as private as the results")

		s.remove("hold")
		if flag == "--resume" {
			s.remove("out")
		}
		args[slices.Index(args, "--overwrite")] = flag
		require.Empty(t, s.run(0, args...))
		require.Len(t, slices.DeleteFunc(s.lines("ran"), func(name string) bool { return name != "2" }), 2)
	}
}

// The files were written by the first release, which a limit on file size stopped in mid-line.
func TestResumeFilesOfVersion1(t *testing.T) {
	t.Parallel()
	calls := []string{"record", "--input", "calls", "--", "php", worker}
	for name, c := range map[string]struct {
		args   []string
		status int
		left   []string
	}{
		"ordered":   {calls, 1, numbers(9, 12)},
		"whole":     {calls, 1, nil},
		"unordered": {append([]string{"--unordered"}, calls...), 1, append(numbers(10, 12), "1")},
		"capture":   {append([]string{"--job-output", "capture"}, calls...), 1, numbers(6, 12)},
		"exec":      {[]string{"--exec", "--input", "words", "--", "sh", "-c", `echo "$1" | tee -a ran`, "sh"}, 0, numbers(6, 12)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newSteps(t)
			require.NoError(t, os.CopyFS(s.dir, os.DirFS("testdata/resume-v1")))
			kept := slices.DeleteFunc(s.lines(name), func(line string) bool { return !strings.HasSuffix(line, "}") })
			for range 2 {
				s.run(c.status, append([]string{"map", "--output", name, "--resume"}, c.args...)...)
				require.ElementsMatch(t, c.left, s.lines("ran"))
				require.Equal(t, kept, s.lines(name)[:len(kept)])
				require.ElementsMatch(t, c.left, completed(t, s.lines(name)[len(kept):]))
			}
		})
	}
}

// A limit on file size stands for a full disk. With a slow first job it is the journal that reaches it.
func TestMapStopsWhenItCannotStoreOutcomes(t *testing.T) {
	t.Parallel()
	for file, hold := range map[string]string{"out": "", "out.resume": "1"} {
		s := newSteps(t)
		s.write("in", numbers(1, 100)...)
		s.write("hold", hold)
		args := []string{"map", "step", "--lines", "name", "-j", "2", "--input", "in", "--output", "out", "--resume", "--", "stepper"}
		limited := s.command(args...)
		limited.Path, limited.Args = "/bin/sh", append([]string{"sh", "-c", `ulimit -f 2; exec "$@"`, "sh"}, limited.Args...)
		said, err := limited.CombinedOutput()
		require.EqualError(t, err, "exit status 1")
		require.Regexp(t, "^wproto: cannot write results: write out(.resume)?: file too large\n$", string(said))
		kept := slices.DeleteFunc(s.lines(file), func(line string) bool {
			return !strings.HasPrefix(line, `{"line"`) || !strings.HasSuffix(line, "}")
		})

		s.remove("hold")
		s.remove("ran")
		s.run(0, args...)
		require.Equal(t, numbers(1, 100), completed(t, s.lines("out")))
		for _, name := range completed(t, kept) {
			require.NotContains(t, s.lines("ran"), name)
		}
	}
}

func TestResumeRunsAJobThatGotTheSameSignal(t *testing.T) {
	t.Parallel()
	m := mapped{steps: newSteps(t), mode: []string{"--exec", "-j", "1", "--", "sh", "-c", `test -e again || kill $PPID $$`}}
	m.write("in", "1")
	m.run(130, m.args("--output", "out")...)
	require.Empty(t, m.lines("out"))
	m.write("again")
	m.run(0, m.args("--output", "out", "--resume")...)
}
