package spawner

import (
	"bytes"
	"sync"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/runner"
)

// outputBacklog is how far a job's output can be ahead of its reader before the job has to wait.
const outputBacklog = 1 << 20

// jobOutput carries one stream to the job that owns it.
type jobOutput struct {
	job  *runner.Driver
	kind wproto.UpdateKind
	held func(change int) // is given 1 before the stream waits for its reader, and -1 after

	mu      sync.Mutex
	room    sync.Cond
	backlog int
	ended   bool
}

func newJobOutput(job *runner.Driver, kind wproto.UpdateKind, held func(int)) *jobOutput {
	o := &jobOutput{job: job, kind: kind, held: held}
	o.room.L = &o.mu
	return o
}

// write reports whether the job's caller will get data. One that has its outcome reads no more.
func (o *jobOutput) write(data []byte) bool {
	const overhead = 128
	o.Release(-len(data) - overhead)
	return o.job.Push(wproto.Update{Kind: o.kind, Data: bytes.Clone(data)}, len(data)+overhead, o)
}

// Release implements job.Meter.
func (o *jobOutput) Release(cost int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backlog -= cost
	o.room.Broadcast()
}

// await returns once there is room, or no more can come than the pipe holds.
func (o *jobOutput) await() {
	o.mu.Lock()
	full := o.full()
	o.mu.Unlock()
	if !full {
		return
	}
	o.held(1)
	defer o.held(-1)
	o.mu.Lock()
	defer o.mu.Unlock()
	for o.full() {
		o.room.Wait()
	}
}

func (o *jobOutput) full() bool { return o.backlog > outputBacklog && !o.ended }

func (o *jobOutput) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended = true
	o.room.Broadcast()
}
