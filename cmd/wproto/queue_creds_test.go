package main

import (
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nkeys"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

// identity is a NATS operator, account or user.
type identity struct {
	t         *testing.T
	keys      nkeys.KeyPair
	kind, key string
}

func newIdentity(t *testing.T, kind string, prefix nkeys.PrefixByte) identity {
	keys, err := nkeys.CreatePair(prefix, nkeys.AlgEd25519)
	require.NoError(t, err)
	key, err := keys.PublicKey()
	require.NoError(t, err)
	return identity{t, keys, kind, key}
}

// vouchFor returns a JWT for the subject. claims holds further members, each after a comma.
func (issuer identity) vouchFor(subject identity, claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	signed := encode([]byte(`{"typ":"JWT","alg":"ed25519-nkey"}`)) + "." +
		encode(fmt.Appendf(nil, `{"iss":%q,"sub":%q,"nats":{"version":2,"type":%q%s}}`, issuer.key, subject.key, subject.kind, claims))
	signature, err := issuer.keys.Sign([]byte(signed))
	require.NoError(issuer.t, err)
	return signed + "." + encode(signature)
}

// credsFile writes the credentials of a new user of the account.
func credsFile(t *testing.T, account identity) string {
	user, path := newIdentity(t, "user", nkeys.PrefixByteUser), filepath.Join(t.TempDir(), "user.creds")
	seed, err := user.keys.Seed()
	require.NoError(t, err)
	const block = "-----BEGIN %[1]s-----\n%[2]s\n------END %[1]s------\n"
	creds := fmt.Sprintf(block, "NATS USER JWT", account.vouchFor(user, `,"subs":-1,"data":-1,"payload":-1`)) +
		fmt.Sprintf(block, "USER NKEY SEED", seed)
	require.NoError(t, os.WriteFile(path, []byte(creds), 0o600))
	return path
}

func TestTheQueuesLoginReachesNothingThatAConsumerStarts(t *testing.T) {
	for login, server := range map[string]string{"ada:s3cret": "user: ada, password: s3cret", "s3cret": "token: s3cret"} {
		host := strings.TrimPrefix(testkit.NATS(t, "authorization { "+server+" }").URL, "nats://")
		t.Setenv("NATS_URL", "nats://"+login+"@"+host)
		dir := t.TempDir()
		seen, script := filepath.Join(dir, "seen"), filepath.Join(dir, "start")
		require.NoError(t, os.WriteFile(script, []byte("env >>"+seen+"\necho started >>"+seen+"\nexec \"$@\"\n"), 0o600))

		q := onQueue{t, []string{"--queue", "jobs"}}
		consumer := program(t, "consume", "--queue", "jobs", "-j", "1", "--allow-commands",
			"--pool", "named=sh "+script+" php "+worker, "--", "sh", script, "php", worker)
		require.NoError(t, consumer.Start())
		q.run(0, "call", "delegate", fmt.Sprintf(`{"method":"rpc.run","params":{"args":["sh",%q,"true"]}}`, script))
		require.NoError(t, consumer.Process.Signal(syscall.SIGHUP))
		// Two pools, the command, and two pools again.
		require.Eventually(t, func() bool {
			data, _ := os.ReadFile(seen)
			return strings.Count(string(data), "\nstarted\n") == 5
		}, testkit.Patience, 10*time.Millisecond)
		require.NoError(t, consumer.Process.Signal(syscall.SIGTERM))
		require.NoError(t, consumer.Wait())
		require.False(t, strings.Contains(strings.Join(testkit.Lines(t, seen), "\n"), "s3cret"))
	}
}

func TestQueueLoginWithCredentials(t *testing.T) {
	const limits = `,"limits":{"subs":-1,"data":-1,"payload":-1,"conn":-1,"disk_storage":-1,"streams":-1,"consumer":-1}`
	account := func() identity { return newIdentity(t, "account", nkeys.PrefixByteAccount) }
	operator, system, ours := newIdentity(t, "operator", nkeys.PrefixByteOperator), account(), account()
	url := testkit.NATS(t,
		fmt.Sprintf("operator: %q", operator.vouchFor(operator, "")),
		fmt.Sprintf("system_account: %q", system.key),
		"resolver: MEMORY",
		fmt.Sprintf("resolver_preload { %s: %q, %s: %q }", system.key, operator.vouchFor(system, ""), ours.key, operator.vouchFor(ours, limits)),
	).URL

	q := queueAt(t, url, "--nats-creds", credsFile(t, ours))
	q.consume()
	require.Equal(t, "1", q.run(0, "call", "subtract", "[3,2]"))
	require.Contains(t, queueAt(t, url).run(1, "call", "pid"), "Authorization Violation")
	require.Contains(t, queueAt(t, url, "--nats-creds", credsFile(t, account())).run(1, "call", "pid"), "Authorization Violation")
}
