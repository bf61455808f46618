package cluster

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
)

func TestAQueueRecoversFromWhatItsServerLoses(t *testing.T) {
	t.Parallel()
	server := testkit.NATS(t)
	q := open(t, server, Config{Retention: time.Hour})
	work(t, open(t, server, Config{}))
	for what, lose := range map[string]func() error{
		"the durable consumer": func() error { return q.jobs.DeleteConsumer(t.Context(), durable) },
		"the jobs":             func() error { return q.js.DeleteStream(t.Context(), q.streamName("job")) },
		"the records":          func() error { return q.js.DeleteStream(t.Context(), q.streamName("record")) },
		"everything":           func() error { server.Wipe(t); return nil },
	} {
		require.Equal(t, 2, testkit.Call[int](t, q, "subtract", 3, 1))
		awaitQueued(t, q, 0)
		require.NoError(t, lose())
		require.Equal(t, 3, testkit.Call[int](t, q, "subtract", 4, 1), "after losing %s", what)
		info, err := q.info(q.records)
		require.NoError(t, err)
		require.Equal(t, "1h0m0s", info.Config.Metadata["retention"])
	}
}

func TestJobsThatTheServerLostHaveAnOutcome(t *testing.T) {
	t.Parallel()
	server := testkit.NATS(t)
	q := open(t, server, Config{})
	work(t, open(t, server, Config{}))
	jobs := []*wproto.Job{testkit.Occupy(t.Context(), t, q), submit(t, q, "", "pid"), submit(t, q, "named", "pid")}
	server.Wipe(t)
	for _, job := range jobs {
		e := testkit.Failure(t, job, wproto.Crashed)
		require.ErrorContains(t, e, "no longer has job")
		require.True(t, e.Permanent)
	}
	require.Equal(t, 2, testkit.Call[int](t, q, "subtract", 3, 1), "the lost job has been stopped")
}

func TestAJobWhoseClaimTheServerLostDoesNotRunAgain(t *testing.T) {
	t.Parallel()
	q, runs := open(t, testkit.NATS(t), Config{Lease: time.Second}), filepath.Join(t.TempDir(), "runs")
	work(t, q)
	job := submit(t, q, "", "record", runs, "ran", testkit.Forever)
	eventually(t, func() bool { return len(testkit.Lines(t, runs)) > 0 })
	require.NoError(t, q.js.DeleteStream(t.Context(), q.streamName("record")))
	require.ErrorContains(t, testkit.Failure(t, job, wproto.Crashed), "lost the queue's records")
	require.Len(t, testkit.Lines(t, runs), 1)
}

func TestAJobOfWhichOnlyADeadClaimIsLeftHasAnOutcome(t *testing.T) {
	t.Parallel()
	q := fresh(t)
	job := submit(t, q, "", "pid")
	plant(t, q, "record", job.ID(), head{State: claimed, Holder: "gone", Lease: 100}.encode(nil))
	require.NoError(t, q.js.DeleteStream(t.Context(), q.streamName("job")))
	require.ErrorContains(t, testkit.Failure(t, job, wproto.Crashed), "no longer has job")
}

func TestAJobThatKillsItsReaderIsRejected(t *testing.T) {
	t.Parallel()
	q := fresh(t)
	node := testkit.Node(t)
	consume(t, q, newPool(t, testkit.Shell(`ulimit -c 0; exec "$@"`, node[0], "--max-old-space-size=16", node[1])))
	var heavy wproto.Payload
	require.NoError(t, heavy.UnmarshalJSON([]byte("["+strings.Repeat("[{}],", 200_000)+"0]")))
	require.ErrorContains(t, testkit.Failure(t, submit(t, q, "", "echo", heavy), wproto.Rejected), "two workers were lost")
	awaitQueued(t, q, 0)
	require.Equal(t, 2, testkit.Call[int](t, q, "subtract", 3, 1))
}

// plainWorker records each job in a file, and answers it with an error whose code is the method.
const plainWorker = `
import json, sys
for line in sys.stdin:
    m = json.loads(line)
    code = -32601 if m["method"].startswith("rpc.") else int(m["method"])
    if code != -32601:
        with open(sys.argv[1], "a") as runs:
            print(code, file=runs)
    print(json.dumps({"jsonrpc": "2.0", "id": m.get("id"), "error": {"code": code, "message": "no"}}), flush=True)
`

func TestAHandlersOwnRejectionIsItsOutcome(t *testing.T) {
	t.Parallel()
	q, path := fresh(t), filepath.Join(t.TempDir(), "runs")
	consume(t, q, newPool(t, []string{"python3", "-c", plainWorker, path}))
	var methods []string
	for _, code := range []int{protocol.CodeQueueFull, protocol.CodeClosed, protocol.CodeNoWorker} {
		methods = append(methods, strconv.Itoa(code))
		outcome, err := submit(t, q, "", strconv.Itoa(code)).Wait(testkit.Context(t))
		require.NoError(t, err)
		require.ErrorContains(t, outcome.Err(), "no")
	}
	require.Equal(t, methods, testkit.Lines(t, path))
}

func TestAJobThatCannotBeReadIsRejected(t *testing.T) {
	t.Parallel()
	q := fresh(t)
	work(t, q)
	for id, data := range map[string]string{"empty": "", "text": "hello", "no version": "{}\n{}", "no request": `{"version":1}`} {
		plant(t, q, "job", id, []byte(data))
		require.ErrorContains(t, testkit.Failure(t, attach(t, q, id), wproto.Rejected), "cannot be read", id)
	}
	awaitQueued(t, q, 0)
}

func TestAnOldJobThatADrainLeftStillRuns(t *testing.T) {
	t.Parallel()
	q := open(t, testkit.NATS(t), Config{Retention: time.Second})
	job := submit(t, q, "", "subtract", 3, 1)
	eventually(t, func() bool { return time.Since(job.Times().Submitted) > time.Second })

	c := &consumer{Queue: q, pool: newPool(t, testkit.Go(t, 1)), pulling: t.Context(), storing: t.Context()}
	_, err := c.join(true)
	require.NoError(t, err)
	inbox, err := q.nc.SubscribeSync(nats.NewInbox())
	require.NoError(t, err)
	require.NoError(t, c.pool.Close())
	require.NoError(t, c.fetch(inbox, 1))

	work(t, q)
	require.Equal(t, 2, testkit.Result[int](t, job))
}

func TestAConsumerWhoseWorkersDieBacksOffAndRecovers(t *testing.T) {
	t.Parallel()
	server, broken := testkit.NATS(t), filepath.Join(t.TempDir(), "broken")
	q := open(t, server, Config{})
	require.NoError(t, os.WriteFile(broken, nil, 0o600))
	const worker = `
import json, os, sys
for line in sys.stdin:
    m = json.loads(line)
    if m["method"] == "f" and os.path.exists(sys.argv[1]):
        os._exit(1)
    reply = {"result": 1} if m["method"] == "f" else {"error": {"code": -32601, "message": "no"}}
    print(json.dumps({"jsonrpc": "2.0", "id": m.get("id"), **reply}), flush=True)
`
	consume(t, q, newPool(t, []string{"python3", "-c", worker, broken}))
	for range deathsAllowed {
		require.NoError(t, q.Health())
		_ = testkit.Failure(t, submit(t, q, "", "f"), wproto.Crashed)
	}
	require.ErrorContains(t, q.Health(), "5 workers in a row have died")

	began := time.Now()
	for range 4 {
		_ = testkit.Failure(t, submit(t, q, "", "f"), wproto.Crashed)
	}
	require.GreaterOrEqual(t, time.Since(began), (2+4+8)*firstBackoff)

	require.NoError(t, os.Remove(broken))
	require.Equal(t, 1, testkit.Call[int](t, q, "f"))
	require.NoError(t, q.Health())
}

func TestBackoff(t *testing.T) {
	t.Parallel()
	var h health
	now := time.Now()
	die := func(pid int) {
		h.ended(wproto.Outcome{Error: &wproto.Error{Code: protocol.CodeCrashed, PID: pid}}, now)
	}
	for range 100 { // jobs that crash among others, each taking many with it
		for pid := 1; pid < deathsAllowed; pid++ {
			for range 50 {
				die(pid)
			}
			require.Equal(t, 8, h.allow(8, now))
		}
		h.ended(wproto.Outcome{}, now)
	}

	for pid := range 100 {
		die(pid + 1)
	}
	h.ended(expired(), now) // which proves nothing
	require.Zero(t, h.allow(8, now.Add(lastBackoff-1)))
	now = now.Add(lastBackoff)
	require.Equal(t, 1, h.allow(8, now))
	h.took(now)
	require.Zero(t, h.allow(8, now))
	require.Equal(t, 1, h.allow(8, now.Add(lastBackoff)), "a long job does not hold up the next")
	require.Error(t, h.err(now))
	require.NoError(t, h.err(now.Add(lastBackoff)))
}
