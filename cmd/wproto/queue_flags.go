package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto/spawner/cluster"
)

// queueFlags is the part of a command line that names a queue on a NATS server.
type queueFlags struct {
	cmd                       *cobra.Command
	url, creds, ca, cert, key string
	cfg                       cluster.Config
}

func addQueueFlags(cmd *cobra.Command) *queueFlags {
	q, f := &queueFlags{cmd: cmd}, cmd.Flags()
	f.StringVar(&q.cfg.Queue, "queue", "", "use the queue `NAME` on a NATS server")
	f.StringVar(&q.url, "nats", "", "with --queue, the server's `URL`, or several with commas between; by default $NATS_URL")
	f.StringVar(&q.creds, "nats-creds", "", "log in to NATS with the credentials `FILE`")
	f.StringVar(&q.ca, "nats-ca", "", "trust the certificate authorities in `FILE` for NATS")
	f.StringVar(&q.cert, "nats-cert", "", "show NATS the client certificate in `FILE`")
	f.StringVar(&q.key, "nats-key", "", "read the key of --nats-cert from `FILE`")
	return q
}

// consuming adds the flags that only a consumer has.
func (q *queueFlags) consuming() *queueFlags {
	f := q.cmd.Flags()
	f.Var((*duration)(&q.cfg.Retention), "retention", "have the queue keep outcomes for `TIME`; by default as it does now, or 24h")
	f.Var((*duration)(&q.cfg.Lease), "lease", "count a job as crashed once this machine has been silent for `TIME` (default 30s)")
	f.IntVar(&q.cfg.Replicas, "replicas", 0, "keep the queue on `N` NATS servers; by default as it is now, or 3 on a cluster")
	return q
}

// on says whether the command line names a queue. q is nil for a command that cannot.
func (q *queueFlags) on() bool { return q != nil && q.cmd.Flags().Changed("queue") }

// check refuses an incomplete set of flags, and with a queue the local ones too.
func (q *queueFlags) check(local ...string) error {
	f := q.cmd.Flags()
	if !q.on() {
		return refuseFlags(q.cmd, "needs --queue", "nats", "nats-creds", "nats-ca", "nats-cert", "nats-key", "id")
	}
	if !f.Changed("nats") {
		q.url = os.Getenv("NATS_URL")
	}
	switch {
	case q.url == "":
		return errors.New("--queue needs a server: give --nats URL, or set NATS_URL")
	case (q.cert == "") != (q.key == ""):
		return errors.New("--nats-cert and --nats-key go together")
	case f.Changed("replicas") && q.cfg.Replicas < 1:
		return fmt.Errorf("--replicas must be at least 1, not %d", q.cfg.Replicas)
	case f.Changed("retention") && q.cfg.Retention == 0, f.Changed("lease") && q.cfg.Lease == 0:
		return errors.New("--retention and --lease must be more than 0")
	}
	return cmp.Or(checkServers(q.url), refuseFlags(q.cmd, "cannot be used with --queue", local...))
}

// checkSender is check for a command that sends jobs to the queue in place of starting workers.
func (q *queueFlags) checkSender(command []string) error {
	if q.on() && len(command) > 0 {
		return errors.New("--queue takes the place of a worker command: give that to wproto consume")
	}
	return q.check("dir", "env", "args", "grace", "start-timeout", "trace", "pool", "workers", "start-workers", "min-workers",
		"max-line", "max-depth", "max-blob", "memory-limit", "max-jobs", "max-age", "max-memory", "idle-timeout",
		"job-output", "log", "json", "metrics", "reject-when-full")
}

// hideQueueLogin takes NATS_URL out of this process's environment if it holds a password or a token, so that nothing
// started from here on inherits it.
func hideQueueLogin() error {
	if !strings.Contains(os.Getenv("NATS_URL"), "@") {
		return nil
	}
	return os.Unsetenv("NATS_URL")
}

// checkServers keeps the NATS client from filling in a default host, and from quoting a password in an error.
func checkServers(list string) error {
	for server := range strings.SplitSeq(list, ",") {
		server = strings.TrimSpace(server)
		if !strings.Contains(server, "://") {
			server = "nats://" + server
		}
		if u, err := url.Parse(server); err != nil || u.Hostname() == "" || strings.Contains(u.Path+u.RawQuery+u.Fragment, "@") {
			return errors.New("the NATS URL must be like nats://HOST:4222 or tls://USER:PASSWORD@HOST:4222, with the password percent-encoded")
		}
	}
	return nil
}
