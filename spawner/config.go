package spawner

import (
	"cmp"
	"runtime"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto/protocol"
)

// Config describes a pool. Only Command is required.
type Config struct {
	// Command is the worker's program and its arguments. No shell is involved.
	Command []string
	// Dir is the workers' working directory; by default, the host's.
	Dir string
	// Env holds NAME=value entries that are added to the host's environment.
	Env []string
	// Args is encoded as JSON and given to each worker's start-up hook.
	Args any

	// Workers is how many workers run jobs at once; by default, one for each usable CPU.
	Workers int
	// Queue is how many jobs can wait for a worker before Submit blocks; 10,000 by default.
	Queue int
	// Limits bound each request and each result.
	Limits protocol.Limits

	// StartTimeout is how long a worker has to answer the handshake; 30 s by default.
	StartTimeout time.Duration
	// Grace is the time between the steps that stop a job or a worker: asking, SIGTERM, SIGKILL; 2 s by default.
	Grace time.Duration

	// Logger gets what workers print at level Info, and the wire at level Trace; by default, hclog.Default().
	// It is called on a goroutine of its own. If it falls 8 MiB behind, records are dropped and counted.
	Logger hclog.Logger
}

func (c Config) withDefaults() Config {
	c.Workers = cmp.Or(max(c.Workers, 0), runtime.GOMAXPROCS(0))
	c.Queue = cmp.Or(max(c.Queue, 0), 10_000)
	c.Limits = c.Limits.OrDefault()
	c.StartTimeout = cmp.Or(max(c.StartTimeout, 0), 30*time.Second)
	c.Grace = cmp.Or(max(c.Grace, 0), 2*time.Second)
	if c.Logger == nil {
		c.Logger = hclog.Default()
	}
	return c
}
