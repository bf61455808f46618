package spawner

import (
	"context"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/protocol"
)

// launcher starts one worker and returns once it is ready.
type launcher func(ctx context.Context) (executor, error)

// executor is all that the scheduler knows of a worker.
type executor interface {
	process
	traits() *traits
	// attach sets, before any job is sent, what is called when stalled may have changed, and for a nested job.
	attach(onStall func(wireID uint64), onRequest func(parent uint64, req wproto.Request) (*wproto.Job, error))
	// run delivers replies until the worker has died, and returns the outcome of any job that it was running. deliver
	// returns how long the next replies can wait to be read.
	run(deliver func([]conn.Reply) time.Duration) *wproto.Error
	// release frees what is left after run. It is called with the scheduler's lock held.
	release()
}

// process is what a worker and a command have in common. Only poll blocks.
type process interface {
	// flush starts writing what send, cancel and closeInput have prepared. It is called without the lock.
	flush()
	// poll delivers replies in run's place, until done or for limit at most. It is called without the lock.
	poll(done func() bool, limit time.Duration)
	// memory returns the worker's resident bytes. It is called without the lock.
	memory() int64

	// The rest are called with the scheduler's lock held.

	// send gives wire ids to as many of the tasks as it can take, from the first, and returns how many.
	send(tasks []*task) int
	// takeBack returns the wire id from which on no job will start, or 0 if all may have.
	takeBack() uint64
	cancel(wireID uint64)
	// stalled reports whether a job waits for its reader.
	stalled(wireID uint64) bool
	// midJob reports whether it is running one of the jobs that it has, rather than waiting for a CPU or for the host.
	midJob(jobs int) bool
	// unread reports whether news of its jobs has come that the scheduler has yet to be given.
	unread() bool
	signal(sig syscall.Signal) error
	closeInput()
}

// traits are fixed when a worker starts.
type traits struct {
	pid       int
	slots     int
	room      int // bytes that may be sent ahead; 0 without tickets
	limits    protocol.Limits
	methods   []protocol.Method
	blobs     bool
	output    bool // a job can have output of its own
	alone     bool // for which it must have the worker to itself
	announces bool // it tells of each job's start
	relays    bool // its jobs run elsewhere, out of a signal's reach
	local     bool // it has shown that it is on this machine
	command   bool // it is no worker, but one command
}
