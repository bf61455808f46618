package spawner

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// Config describes a pool. Every field is optional.
type Config struct {
	// Name tells the pool's log records from those of others.
	Name string
	// Command is the worker's program and its arguments. No shell is involved. Without one, the pool runs only
	// commands.
	Command []string
	// Dir is the workers' working directory; by default, the host's.
	Dir string
	// Env holds NAME=value entries that are added to the host's environment.
	Env []string
	// Args is encoded as JSON and given to each worker's start-up hook.
	Args any

	// Workers is how many workers run jobs at once; by default, one for each usable CPU.
	Workers int
	// StartWorkers is how many of them start at first; by default, all. The rest start when jobs wait.
	StartWorkers int
	// Queue is how many jobs can wait for a worker before Submit blocks; 10,000 by default. As many nested
	// jobs can wait besides, and more are rejected.
	Queue int
	// MaxWaiting is how many workers can have given up their slots to wait on the host, for nested jobs or for a slow
	// reader. Past it, nested jobs are rejected. The default is 8 times Workers, and at least 64.
	MaxWaiting int
	// MaxDepth is how deep jobs can nest; 8 by default.
	MaxDepth int
	// Pools are the runners that a job, nested or not, can name in Request.Pool. The map must not change afterwards.
	Pools map[string]wproto.Runner
	// AllowCommands lets workers have the host run commands, and append output to files that they name. Both happen
	// with the host's rights and environment.
	AllowCommands bool
	// Limits bound each request and each result.
	Limits protocol.Limits

	// Timeout and QueueTimeout limit the run time and the wait of each job that sets no limit of its own.
	Timeout, QueueTimeout time.Duration
	// StartTimeout is how long a worker has to answer the handshake; 30 s by default.
	StartTimeout time.Duration
	// Grace is the time between the steps that stop a job or a worker: asking, SIGTERM, SIGKILL; 2 s by default.
	Grace time.Duration

	// Recycle says when a worker is replaced between jobs.
	Recycle Recycle
	// MemoryLimit kills a worker, even in mid-job, once it or a descendant holds more resident bytes than this. A
	// busy worker is looked at every 20 ms. Linux only.
	MemoryLimit int64
	// IdleTimeout stops a worker that has been idle this long, down to MinWorkers. Jobs start them again.
	IdleTimeout time.Duration
	MinWorkers  int

	// OnEvent is told of jobs and workers, in order, on a goroutine of its own. While it is both a second and 8 MiB
	// behind, events are dropped and counted in the log.
	OnEvent func(Event)
	// Logger gets what workers print at level Info, and the wire at level Trace; by default, hclog.Default().
	// It is called on a goroutine of its own. If it falls 8 MiB behind, records are dropped and counted.
	Logger hclog.Logger
}

// Recycle holds limits on a worker's life. Zero means no limit. Each worker gets somewhat lower limits of its own, so
// that they are not all replaced at once.
type Recycle struct {
	// Jobs is the most that a worker runs. With 1, each job gets a fresh process, started ahead of need.
	Jobs int
	// Age is when a worker's replacement starts. The old one serves until that is ready.
	Age time.Duration
	// Memory is the resident bytes above which a worker gets no more jobs. Linux only.
	Memory int64
}

// check refuses a setting that could have no effect.
func (c Config) check() error {
	for _, settings := range []any{c, c.Recycle, c.Limits} {
		for field, value := range reflect.ValueOf(settings).Fields() {
			if value.CanInt() && value.Int() < 0 {
				return fmt.Errorf("the setting %s is negative; leave it 0 for the default", field.Name)
			}
		}
	}
	if runtime.GOOS != "linux" && (c.MemoryLimit > 0 || c.Recycle.Memory > 0) {
		return errors.New("limits on memory work only on Linux")
	}
	return checkEnv(c.Env)
}

func checkEnv(env []string) error {
	for _, entry := range env {
		if strings.Index(entry, "=") < 1 {
			return fmt.Errorf("env takes NAME=value, not %q", entry)
		}
	}
	return nil
}

func (c Config) withDefaults() Config {
	c.Workers = cmp.Or(c.Workers, runtime.GOMAXPROCS(0))
	c.Queue = cmp.Or(c.Queue, 10_000)
	c.MaxWaiting = cmp.Or(c.MaxWaiting, max(64, 8*c.Workers))
	c.MaxDepth = cmp.Or(c.MaxDepth, 8)
	c.StartWorkers = min(cmp.Or(c.StartWorkers, c.Workers), c.Workers)
	c.Limits = c.Limits.OrDefault()
	c.StartTimeout = cmp.Or(c.StartTimeout, 30*time.Second)
	c.Grace = cmp.Or(c.Grace, 2*time.Second)
	if c.Logger == nil {
		c.Logger = hclog.Default()
	}
	return c
}

// changedSetting returns the name of a field that a reload cannot change, and that change sets to a new value.
func changedSetting(present, change Config) string {
	if change.Limits != (protocol.Limits{}) {
		change.Limits = change.Limits.OrDefault()
	}
	change.StartWorkers = min(change.StartWorkers, present.Workers)
	for field, value := range reflect.ValueOf(change).Fields() {
		if value.IsZero() || slices.Contains([]string{"Command", "Dir", "Env", "Args"}, field.Name) {
			continue
		}
		old := reflect.ValueOf(present).FieldByIndex(field.Index)
		sameFunc := value.Kind() == reflect.Func && value.Pointer() == old.Pointer()
		if !sameFunc && !reflect.DeepEqual(value.Interface(), old.Interface()) {
			return field.Name
		}
	}
	return ""
}
