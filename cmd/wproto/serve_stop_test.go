package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

// stepRequest is the request for the step whose name is its id.
func stepRequest(id int, params, meta string) string {
	return fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"step","params":{"name":"%[1]d"%s},"meta":{%s}}`+"\n", id, params, meta)
}

// replies returns what is left of serve's replies, each cut down to its id and its result or error code.
func (r *running) replies() (brief []string) {
	for _, line := range r.rest() {
		var reply struct {
			ID     int
			Result string
			Error  struct{ Code json.Number }
		}
		require.NoError(r.t, json.Unmarshal([]byte(line), &reply))
		brief = append(brief, fmt.Sprint(reply.ID, " ", reply.Result, reply.Error.Code))
	}
	return brief
}

func TestServeStartsNoJobAfterASignal(t *testing.T) {
	t.Parallel()
	for sig, running := range map[os.Signal][]string{
		os.Interrupt:    {"1 1's child", "2 2's child"},
		syscall.SIGTERM: {"1 -32052", "2 -32052"},
	} {
		s := newSteps(t)
		s.write("hold", "1", "2")
		r := s.start("serve", "-j", "1", "--pool", "other=stepper", "--", "stepper")
		r.send(stepRequest(1, `,"pool":"other"`, "") + stepRequest(2, `,"pool":"main"`, `"pool":"other"`))
		r.send(stepRequest(3, "", "") + stepRequest(4, "", `"pool":"other"`) + stepRequest(5, "", `"pool":"none"`))
		r.await(r.stdout, `"id":5`)
		s.await("held", 2)
		r.signal(sig)
		want := []string{"1", "2"}
		if sig == os.Interrupt {
			r.await(r.stdout, `"code":-32054`)
			r.await(r.stdout, `"code":-32054`)
			s.remove("hold")
			want = append(want, "1's child", "2's child")
		} else {
			running = append(running, "3 -32054", "4 -32054")
		}
		require.ElementsMatch(t, running, r.replies())
		require.Equal(t, 0, r.status())
		require.ElementsMatch(t, want, s.lines("ran"))
	}
}

func TestNoRetryFollowsASignal(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		args, input string
		status      int
	}{
		{"call step --arg name=10", "", 130},
		{"map step --lines name", "10\n", 130},
		{"serve", stepRequest(10, "", ""), 0},
	} {
		s := newSteps(t)
		s.write("fail", "10")
		r := s.start(strings.Fields(c.args + " --retries 5 --backoff 1h --trace -- stepper")...)
		r.send(c.input)
		r.await(r.stderr, "out of step")
		r.signal(os.Interrupt)
		report := r.stdout
		if c.input == "" {
			report = r.stderr
		}
		r.await(report, "out of step")
		require.Equal(t, c.status, r.status())
		require.Equal(t, []string{"10"}, s.lines("ran"))
	}
}

func TestInterruptTakesACallBackFromItsQueue(t *testing.T) {
	t.Parallel()
	m := mapped{steps: newSteps(t), url: testkit.NATS(t).URL}
	q := queueAt(t, m.url)
	r := m.start(append([]string{"call", "step", "--id", "x"}, q.flags...)...)
	m.awaitStream("jobs", stored(1))
	r.signal(os.Interrupt)
	require.Equal(t, 130, r.status())
	require.Contains(t, q.run(1, "wait", "x", "--json"), `"not_started":true`)
}

// Job 2 is cancelled by the client, just before serve is made to end.
func TestStoredJobsOutliveServe(t *testing.T) {
	t.Parallel()
	const cancel = `{"jsonrpc":"2.0","method":"rpc.cancel","params":{"id":2}}` + "\n"
	const probe = `{"jsonrpc":"2.0","id":9,"method":"probe"}` + "\n"
	signalled := func(r *running, sig os.Signal) {
		r.send(cancel)
		r.await(r.stdout, `"id":2,"error"`)
		r.signal(sig)
	}
	for name, end := range map[string]func(*running){
		"SIGTERM": func(r *running) {
			signalled(r, syscall.SIGTERM)
			require.Contains(r.t, r.await(r.stdout, `"id":1`), "may still run")
		},
		"interrupts": func(r *running) {
			signalled(r, os.Interrupt)
			for refused := false; !refused; { // or the two signals could be merged
				r.send(probe)
				refused = strings.Contains(r.await(r.stdout, `"id":9`), "error")
			}
			r.signal(os.Interrupt)
			require.Contains(r.t, r.await(r.stdout, `"id":1`), "may still run")
		},
		"departure": func(r *running) {
			require.NoError(r.t, r.closeStdout())
			r.send(cancel)
			require.NoError(r.t, r.stdin.(io.Closer).Close())
		},
	} {
		for _, retries := range []string{"0", "1"} {
			t.Run(name+" "+retries, func(t *testing.T) {
				t.Parallel()
				s, q := newSteps(t), queueAt(t, testkit.NATS(t).URL)
				r := s.start(append([]string{"serve", "--retries", retries}, q.flags...)...)
				r.send(`{"jsonrpc":"2.0","id":0,"method":"rpc.initialize","params":{"protocol":1,"capabilities":["stored","cancel","items"]}}` + "\n")
				r.send(stepRequest(1, "", "") + stepRequest(2, "", "") + stepRequest(3, "", `"credit":1000`))
				for range 3 {
					r.await(r.stdout, "rpc.stored")
				}
				end(r)
				require.Equal(t, 0, r.status())

				s.consume(q)
				q.run(0, "call", "step", "--arg", `name:="4"`)
				s.await("ran", 3)
				require.ElementsMatch(t, []string{"1", "3", "4"}, s.lines("ran"))
			})
		}
	}
}

func TestPHPSubmitsToAQueueAndLeaves(t *testing.T) {
	t.Parallel()
	s, url := newSteps(t), testkit.NATS(t).URL
	script := exec.CommandContext(testkit.Context(t), "php", "-r", `require $argv[1];
		$pool = new Wproto\Pool(flags: ['--nats', $argv[2], '--queue', 'jobs']);
		try {
			$pool->submit('step', [str_repeat('x', 2 << 20)]);
		} catch (Wproto\Exception\OutcomeException $e) {
			echo $e->status, ' ';
		}
		$pool->submit('step', ['name' => '1'])->cancel();
		echo $pool->submit('step', ['name' => '2'])->status();`, testkit.Path("sdk/php/autoload.php"), url)
	script.WaitDelay = testkit.Patience
	out, err := script.CombinedOutput() // serve has the script's stderr, so this waits for it too
	require.NoError(t, err, "%s", out)
	require.Equal(t, "rejected pending", string(out))

	q := queueAt(t, url)
	s.consume(q)
	q.run(0, "call", "step", "--arg", `name:="3"`)
	s.await("ran", 2)
	require.ElementsMatch(t, []string{"2", "3"}, s.lines("ran"))
}
