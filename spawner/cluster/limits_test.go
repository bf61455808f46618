package cluster

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
)

// account starts a server whose clients are in an account with the given JetStream limits.
func account(t *testing.T, limits string) *testkit.NATSServer {
	return testkit.NATS(t, "accounts { A { jetstream { "+limits+" }, users: [{user: u, password: p}] } }", "no_auth_user: u")
}

// flood submits jobs until one is refused, with ever smaller ones so as to leave no room.
func flood(t *testing.T, q *Queue) (jobs []*wproto.Job, refusal error) {
	for _, size := range []int{20_000, 1000, 1} {
		for refusal = nil; refusal == nil; {
			var job *wproto.Job
			job, refusal = wproto.Submit(testkit.Context(t), q, "repeat", []any{strings.Repeat("x", size), 0})
			if refusal == nil {
				jobs = append(jobs, job)
			}
		}
		require.ErrorIs(t, refusal, wproto.ErrRejected)
	}
	return jobs, refusal
}

// fill uses up the account's storage with another stream, until the returned function is called.
func fill(t *testing.T, q *Queue) (empty func()) {
	s, err := q.js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "other"})
	require.NoError(t, err)
	for size := 1 << 16; size > 0; {
		_, err := q.js.Publish(t.Context(), "other", make([]byte, size))
		if err != nil {
			require.True(t, refused(err), "%v", err)
			size /= 2
		}
	}
	return func() { require.NoError(t, s.Purge(t.Context())) }
}

func TestJobsCannotTakeTheRoomThatTheirOutcomesNeed(t *testing.T) {
	t.Parallel()
	for _, limits := range []string{"max_file: 1MB", "max_file: 1MB, max_bytes_required: true", "max_bytes_required: true, disk_max_stream_bytes: 200KB"} {
		q := open(t, account(t, limits), Config{})
		jobs, refusal := flood(t, q)
		require.ErrorContains(t, refusal, "maximum bytes exceeded")
		require.NotEmpty(t, jobs)
		work(t, q)
		for _, job := range jobs {
			testkit.Result[string](t, job)
		}
	}
}

func TestAFullServerRefusesAJobWithoutRetries(t *testing.T) {
	t.Parallel()
	log := testkit.NewLog(hclog.Debug)
	q := open(t, testkit.NATS(t, "jetstream.max_file_store: 1MB"), Config{Logger: log})
	queued := submit(t, q, "queued", "pid")
	_, refusal := flood(t, q)
	require.ErrorContains(t, refusal, "insufficient resources")
	require.Empty(t, log.Find("trying the server again"))
	require.Equal(t, queued.ID(), submit(t, q, "queued", "pid").ID(), "a job that is stored is not refused")
}

func TestAResultThatDoesNotFitFailsWithTheCause(t *testing.T) {
	t.Parallel()
	q := open(t, account(t, "max_file: 500KB"), Config{})
	work(t, q)
	e := testkit.Failure(t, submit(t, q, "", "repeat", "x", 600_000), wproto.Failed)
	require.ErrorIs(t, e, wproto.ErrTooLarge)
	require.ErrorContains(t, e, "resource limits exceeded for account")
	require.Equal(t, "xx", testkit.Call[string](t, q, "repeat", "x", 2))
}

func TestJobsOutlastAFullAccount(t *testing.T) {
	t.Parallel()
	server, log := account(t, "max_file: 1MB"), testkit.NewLog(hclog.Debug)
	q, pool := open(t, server, Config{Logger: log}), newPool(t, testkit.Go(t, 1))
	consume(t, q, pool)
	begun := testkit.NewFIFO(t)
	running := submit(t, q, "", "record", begun.Path, "begun", 2*lease.Milliseconds())
	begun.Next(t)
	queued := submit(t, q, "", "subtract", 3, 1)

	empty := fill(t, q)
	work(t, open(t, server, Config{})) // a rival, which is sent the running job again
	eventually(t, func() bool { return q.Health() != nil })
	require.ErrorContains(t, q.Health(), "resource limits exceeded for account")
	empty()
	require.Equal(t, "begun", testkit.Result[string](t, running))
	require.Equal(t, 2, testkit.Result[int](t, queued))
	eventually(t, func() bool { return q.Health() == nil })
}

func TestLimitsOnConsumers(t *testing.T) {
	t.Parallel()
	q, begun := open(t, testkit.NATS(t, "jetstream.limits { max_request_batch: 2, max_ack_pending: 3 }"), Config{}), testkit.NewFIFO(t)
	consume(t, q, newPool(t, testkit.Go(t, 5)))
	for range 5 {
		submit(t, q, "", "record", begun.Path, "begun", testkit.Forever)
		begun.Next(t)
	}
}

func TestAStreamThatWouldDiscardIsRefused(t *testing.T) {
	t.Parallel()
	q := fresh(t)
	for _, spoil := range []func(*jetstream.StreamConfig){
		func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		func(c *jetstream.StreamConfig) { c.MaxMsgs, c.Discard = 10, jetstream.DiscardOld },
	} {
		cfg := q.records.CachedInfo().Config
		spoil(&cfg)
		_, err := q.js.UpdateStream(t.Context(), cfg)
		require.NoError(t, err)
		_, err = Open(t.Context(), q.nc, Config{Queue: "q"})
		require.ErrorContains(t, err, "would discard")
	}
}

func TestLargeMessagesAreReadThroughALeafNode(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(config string) *testkit.NATSServer{
		"one server": func(config string) *testkit.NATSServer { return testkit.NATS(t, config) },
		"a cluster":  func(config string) *testkit.NATSServer { return testkit.NATSCluster(t, 3, config)[0] },
	} {
		const users = "accounts { A { jetstream: enabled, users: [{user: u, password: p}] } }\nno_auth_user: u\ndefault_js_domain { A: \"\" }"
		hub, address := start(users), testkit.FreeAddress(t)
		hub.Configure(fmt.Sprintf("leafnodes { listen: %q }", address))
		hub.Restart(t)
		leaf := testkit.NATS(t, "jetstream.enabled: false", `default_js_domain { "$G": "" }`,
			fmt.Sprintf("leafnodes { remotes: [{url: %q}] }", "nats://u:p@"+address))
		near := open(t, hub, Config{})
		nc, err := nats.Connect(leaf.URL)
		require.NoError(t, err)
		t.Cleanup(nc.Close)
		eventually(t, func() bool { _, err := nc.Request("$JS.API.INFO", nil, time.Second); return err == nil })

		far, text := open(t, leaf, Config{}), strings.Repeat("x", int(nc.MaxPayload())-headerRoom-200)
		id := strings.Repeat("i", longestID)
		submit(t, near, id, "repeat", text, 1)
		queued := attach(t, far, id)
		work(t, near)
		require.Len(t, testkit.Result[string](t, queued), len(text), name)
		require.Len(t, testkit.Result[string](t, attach(t, far, id)), len(text), name)
		_, err = far.Attach(t.Context(), "unknown")
		require.ErrorIs(t, err, ErrUnknownJob)
	}
}

// documentedPermissions returns the subjects that the manual says a user must be able to publish to, and to subscribe to.
func documentedPermissions(t *testing.T) string {
	manual, err := os.ReadFile(testkit.Path("docs/cluster.md"))
	require.NoError(t, err)
	block := regexp.MustCompile(`(?s)permissions \{\n.*?\n\}`).Find(manual)
	require.NotNil(t, block)
	return strings.ReplaceAll(string(block), "sums", "q")
}

func TestPermissions(t *testing.T) {
	t.Parallel()
	with := func(permissions string) *testkit.NATSServer {
		return testkit.NATS(t, "authorization { users: [{user: u, password: p, "+permissions+"}] }", "no_auth_user: u")
	}
	server := with(documentedPermissions(t))
	q := open(t, server, Config{})
	open(t, server, Config{Retention: time.Hour})
	work(t, q)
	require.Equal(t, 2, testkit.Result[int](t, submit(t, q, "id", "subtract", 3, 1)))
	require.Equal(t, 2, testkit.Result[int](t, attach(t, q, "id")))
	running := testkit.Occupy(t.Context(), t, q)
	running.Cancel()
	_ = testkit.Failure(t, running, wproto.Cancelled)
	awaitQueued(t, q, 0)
	require.NoError(t, q.nc.LastError())

	q = open(t, with(`permissions { publish { deny: ["wproto.q.job.>", "$JS.API.CONSUMER.MSG.>"] } }`), Config{})
	_, err := wproto.Submit(t.Context(), q, "pid", nil)
	require.ErrorIs(t, err, wproto.ErrRejected)
	require.ErrorContains(t, err, `Permissions Violation for Publish to "wproto.q.job.`)
	err = q.Consume(testkit.Context(t), newPool(t, testkit.Go(t, 1)))
	require.ErrorContains(t, err, "Permissions Violation for Publish to "+strconv.Quote("$JS.API.CONSUMER.MSG.NEXT.wproto-q-jobs.consumers"))
}
