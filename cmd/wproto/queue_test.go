package main

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

// onQueue runs commands with the flags that name one queue.
type onQueue struct {
	t     *testing.T
	flags []string
}

func queueAt(t *testing.T, url string, flags ...string) onQueue {
	return onQueue{t, append([]string{"--nats", url, "--queue", "jobs"}, flags...)}
}

func (q onQueue) command(args ...string) *exec.Cmd {
	return exec.CommandContext(testkit.Context(q.t), "wproto", slices.Concat(args[:1], q.flags, args[1:])...)
}

// feed runs a command that must exit with the status, and returns its stdout and stderr together.
func (q onQueue) feed(stdin string, status int, args ...string) string {
	q.t.Helper()
	cmd := q.command(args...)
	cmd.Stdin = strings.NewReader(stdin)
	out, _ := cmd.CombinedOutput()
	require.Equal(q.t, status, cmd.ProcessState.ExitCode(), "%v: %s", args, out)
	return strings.TrimSpace(string(out))
}

func (q onQueue) run(status int, args ...string) string {
	q.t.Helper()
	return q.feed("", status, args...)
}

func (q onQueue) consume(args ...string) *running {
	r := start(q.t, slices.Concat([]string{"consume", "-j", "1"}, q.flags, args)...)
	q.t.Cleanup(func() {
		if r.ProcessState == nil {
			r.signal(syscall.SIGTERM)
			assert.Equal(q.t, 0, r.status())
		}
	})
	return r
}

func TestCallMapAndServeOnAQueue(t *testing.T) {
	q := queueAt(t, testkit.NATS(t).URL)
	q.consume()
	require.Equal(t, "19", q.run(0, "call", "subtract", "--arg", "minuend=42", "--arg", "subtrahend=23"))
	require.Equal(t, "[0,1,2]", q.run(0, "call", "count", "[3]"))
	require.Equal(t, "0\n1\n2", q.run(0, "call", "count", "[3]", "--stream"))
	require.Equal(t, "olleh", q.feed("hello", 0, "call", "reverse", "--blob", "data=-", "--save", "-"))
	require.Contains(t, q.run(1, "call", "subtarct"), "method not found")
	require.Contains(t, q.run(1, "call", "sleep", "[600000]", "--timeout", "50ms"), "wproto: timeout")
	require.Contains(t, q.feed(strings.Repeat("x", 2<<20), 1, "call", "reverse", "--blob", "data=-"), "max_payload")
	require.Equal(t, `{"line":1,"status":"completed","result":5}`+"\n"+`{"line":2,"status":"completed","result":1}`,
		q.feed("[7,2]\n[3,2]\n", 0, "map", "subtract"))
	require.Equal(t, `{"jsonrpc":"2.0","id":1,"result":19}`, q.feed(`{"jsonrpc":"2.0","id":1,"method":"subtract","params":[42,23]}`+"\n", 0, "serve"))
}

func TestQueuedJobsWaitForAConsumer(t *testing.T) {
	server := testkit.NATS(t)
	q, file := queueAt(t, server.URL), filepath.Join(t.TempDir(), "ran")
	params := func(word string) string { return fmt.Sprintf("[%q,%q,0]", file, word) }
	unwanted := q.run(0, "call", "record", params("unwanted"), "--detach")
	for range 2 {
		require.Equal(t, "order-7", q.run(0, "call", "record", params("once"), "--detach", "--id", "order-7"))
	}
	require.Contains(t, q.run(75, "wait", "order-7", "--timeout", "50ms"), "no outcome yet")
	require.Contains(t, q.run(1, "wait", "order-8"), "order-8")
	q.run(0, "kill", unwanted)

	server.Restart(t)
	q.consume()
	require.Equal(t, `"once"`, q.run(0, "wait", "order-7"))
	require.Equal(t, `"once"`, q.run(0, "call", "record", params("once"), "--id", "order-7"))
	require.Contains(t, q.run(1, "call", "record", params("again"), "--id", "order-7"), "other params")
	require.JSONEq(t, `{"id":"order-7","status":"completed","result":"once"}`, q.run(0, "wait", "order-7", "--json", "--timeout", "0s"))
	require.Contains(t, q.run(1, "wait", unwanted), "wproto: cancelled")
	require.JSONEq(t, `{"id":"`+unwanted+`","status":"cancelled","error":{"code":-32052,"message":"job cancelled","data":{"not_started":true}}}`,
		q.run(1, "wait", unwanted, "--json"))
	require.Equal(t, []string{"once"}, testkit.Lines(t, file))
}

func TestConsumeDrains(t *testing.T) {
	q := queueAt(t, testkit.NATS(t).URL)
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		params, begin := gate(t, 0)
		r, id := q.consume("--trace"), q.run(0, "call", "record", params, "--detach")
		r.await(r.stderr, `"method":"record"`)
		r.signal(sig)
		r.await(r.stderr, "finishing")
		begin()
		require.Equal(t, 0, r.status())
		require.Equal(t, `"done"`, q.run(0, "wait", id))
	}
}

func TestKillAndSIGTERMCancelARunningJob(t *testing.T) {
	q := queueAt(t, testkit.NATS(t).URL)
	q.consume()
	params, begin := gate(t, 600_000)
	id := q.run(0, "call", "record", params, "--detach")
	begin()
	q.run(0, "kill", id)
	require.Contains(t, q.run(1, "wait", id), "wproto: cancelled")

	caller := q.command("call", "record", params, "--id", "attached")
	require.NoError(t, caller.Start())
	begin()
	require.NoError(t, caller.Process.Signal(syscall.SIGTERM))
	require.EqualError(t, caller.Wait(), "exit status 130")
	require.Contains(t, q.run(1, "wait", "attached"), "wproto: cancelled")
}

func TestRetriesOutliveAConsumer(t *testing.T) {
	q := queueAt(t, testkit.NATS(t).URL)
	doomed := q.consume("--lease", "1s")
	params, begin := gate(t, 500)
	var out bytes.Buffer
	caller := q.command("call", "record", params, "--retries", "1", "--id", "twice")
	caller.Stdout = &out
	require.NoError(t, caller.Start())
	begin()
	doomed.signal(syscall.SIGKILL)
	doomed.status()
	q.consume("--lease", "1s")
	begin()
	require.NoError(t, caller.Wait())
	require.Equal(t, "\"done\"\n", out.String())
	require.Equal(t, `"done"`, q.run(0, "wait", "twice"))
}

func TestConsumeReloadsReconnectsAndHasMetrics(t *testing.T) {
	server := testkit.NATS(t)
	q := queueAt(t, server.URL)
	r := q.consume("--metrics", "127.0.0.1:0")
	_, url, _ := strings.Cut(r.await(r.stderr, "serving metrics"), "url=")
	before := q.run(0, "call", "pid")
	r.signal(syscall.SIGHUP)
	r.await(r.stderr, "reloaded")
	server.Restart(t)
	r.await(r.stderr, "connected to NATS again")
	require.NotEqual(t, before, q.run(0, "call", "pid"))
	observed{r, url}.shows("", `wproto_jobs_total{pool="consume",status="completed"} 2`)
}

func TestQueuePasswordIsUsedAndNeverPrinted(t *testing.T) {
	host := strings.TrimPrefix(testkit.NATS(t, `authorization { user: ada, password: "s3cret/1" }`).URL, "nats://")
	good := "nats://ada:s3cret%2F1@" + host
	r := queueAt(t, good).consume()
	require.NotContains(t, r.await(r.stderr, "consuming"), "s3cret")
	t.Setenv("NATS_URL", good)
	require.Equal(t, "1", onQueue{t, []string{"--queue", "jobs"}}.run(0, "call", "subtract", "[3,2]"))
	require.Contains(t, onQueue{t: t}.run(2, "call", "subtract", "[3,2]"), "no worker command")
	require.NotContains(t, onQueue{t: t}.run(0, "call", "--help"), "s3cret")

	for password, status := range map[string]int{"s3cret": 1, "s3cret/1": 2, "s3cret%": 2, "s3cret,1": 2} {
		out := queueAt(t, "nats://ada:"+password+"@"+host).run(status, "call", "pid")
		require.Regexp(t, "Authorization Violation|percent-encoded", out)
		require.NotContains(t, out, "s3cret")
	}
}

func TestQueueOverMutualTLS(t *testing.T) {
	private, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = "test"
	save := func(kind string) func([]byte, error) string {
		return func(der []byte, err error) string {
			require.NoError(t, err)
			path := filepath.Join(t.TempDir(), "pem")
			require.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}), 0o600))
			return path
		}
	}
	cert := save("CERTIFICATE")(x509.CreateCertificate(rand.Reader, template, template, private.Public(), private))
	key := save("PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(private))
	url := testkit.NATS(t, fmt.Sprintf("tls { cert_file: %[1]q, key_file: %q, ca_file: %[1]q, verify: true }", cert, key)).URL

	q := queueAt(t, url, "--nats-ca", cert, "--nats-cert", cert, "--nats-key", key)
	q.consume()
	require.Equal(t, "1", q.run(0, "call", "subtract", "[3,2]"))
	require.Contains(t, queueAt(t, url).run(1, "call", "pid"), "unknown authority")
	require.Contains(t, queueAt(t, url, "--nats-ca", cert).run(1, "call", "pid"), "cannot connect to NATS")
	require.Contains(t, q.run(1, "call", "pid", "--nats-creds", cert+".creds"), "pem.creds")
}

func TestQueueRefusals(t *testing.T) {
	t.Setenv("NATS_URL", "")
	url := testkit.NATS(t).URL
	for line, want := range map[string]string{
		"call m -- php":                 "takes the place of a worker command",
		"call m --env A=1":              "--env cannot be used with --queue",
		"call m --job-output live":      "--job-output cannot be used with --queue",
		"call m --detach --retries 1":   "needs a caller that stays",
		"call m --nats-cert c":          "go together",
		"call m --id=":                  "--id is empty",
		"map m -j 2":                    "--workers cannot be used with --queue",
		"map --exec -- echo":            "--exec cannot be used with --queue",
		"serve --metrics 127.0.0.1:0":   "--metrics cannot be used with --queue",
		"kill x --signal HUP":           "--signal cannot be used with --queue",
		"consume":                       "no worker command",
		"consume --retries 1 -- php":    "is for the command that submits",
		"consume --replicas 0 -- php":   "at least 1",
		"consume --retention 0s -- php": "more than 0",
	} {
		require.Contains(t, queueAt(t, url).run(2, strings.Fields(line)...), want)
	}
	for line, want := range map[string]string{
		"call m --queue q":     "--queue needs a server",
		"call m --nats " + url: "--nats needs --queue",
		"call m --id x -- php": "--id needs --queue",
		"consume -- php":       "--queue is missing",
	} {
		require.Contains(t, onQueue{t: t}.run(2, strings.Fields(line)...), want)
	}
	require.Contains(t, queueAt(t, url).run(1, "call", "m", "--queue", "a.>"), strconv.Quote("a.>"))
	for _, hostless := range []string{" ", ",", "nats://", ":4222", url + ","} {
		require.Error(t, checkServers(hostless))
	}
}

func TestPHPHostOnAQueue(t *testing.T) {
	url := testkit.NATS(t).URL
	queueAt(t, url).consume()
	out, err := exec.CommandContext(testkit.Context(t), "php", "-r", `require $argv[1];
		$pool = new Wproto\Pool(flags: ['--nats', $argv[2], '--queue', 'jobs']);
		echo json_encode([$pool->call('subtract', [42, 23]), [...$pool->map('subtract', [[7, 2], [3, 2]])], [...$pool->stream('count', [3])]]);
		echo ' ', count([...$pool->stream('count', [50000])]); // more than the first credit
		try { $pool->call('sleep', [600000], timeout: 0.05); } catch (Wproto\Exception\OutcomeException $e) { echo ' ', $e->getCode(); }
		$pool->close();`, testkit.Path("sdk/php/autoload.php"), url).CombinedOutput()
	require.NoError(t, err, "%s", out)
	require.Equal(t, "[19,[5,1],[0,1,2]] 50000 -32051", string(out))
}

func TestKillFailsIfItsCancellationCannotBeStored(t *testing.T) {
	t.Parallel()
	server := testkit.NATS(t)
	q := queueAt(t, server.URL)
	q.run(0, "call", "pid", "--id", "k", "--detach")
	conn, err := nats.Connect(server.URL)
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	records, err := js.Stream(t.Context(), "wproto-jobs-records")
	require.NoError(t, err)
	full := records.CachedInfo().Config
	full.MaxMsgSize = 1
	_, err = js.UpdateStream(t.Context(), full)
	require.NoError(t, err)
	require.Contains(t, q.run(1, "kill", "k"), "may still run")
}
