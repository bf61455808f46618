package wproto

import (
	"fmt"

	"github.com/wproto/wproto/protocol"
)

// How far updates can be ahead of their reader.
const (
	logBudget  = 1 << 20
	mostStarts = 64 // after that, the latest wins
)

// Meter is told when updates have been consumed, so that their source can send more.
type Meter interface {
	Release(cost int)
}

// feed holds a job's updates for their reader. It is made on first need, and guarded by the job's lock.
type feed struct {
	queue    []queued
	more     chan struct{}
	progress *Progress // the one in queue, if any
	starts   []int     // where they are in queue
	logBytes int
	dropped  int
	gone     bool // the reader has left
	streamed bool // there has been an item
	next     *Job // takes the updates in this job's place

	routed   bool
	output   OutputMode
	limit    int
	captured [2][]byte
	failure  *Error // takes the outcome's place
}

type queued struct {
	Update
	cost  int
	meter Meter
}

func release(batch []queued) {
	for _, q := range batch {
		if q.meter != nil {
			q.meter.Release(q.cost)
		}
	}
}

func (j *Job) openFeed() *feed {
	if j.feed == nil {
		j.feed = &feed{more: make(chan struct{}, 1)}
	}
	return j.feed
}

// Push passes an update on to the job's reader. Once it has been consumed or discarded, meter, if it is not nil, is
// given cost. The update's Data must not be changed afterwards. Push returns false if the update came after the
// outcome, and went to no file.
func (d *Driver) Push(u Update, cost int, meter Meter) bool {
	filed := u.Kind >= StdoutUpdate && d.job.file != nil
	if filed {
		d.job.appendOutput(u.Data)
	}
	q := queued{u, cost, meter}
	if d.job.push(q) {
		return true
	}
	release([]queued{q})
	return filed || !d.job.ended.Load()
}

// push reports whether q was queued.
func (j *Job) push(q queued) bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.openFeed()
	f.streamed = f.streamed || q.Kind == ItemUpdate
	switch {
	case q.Kind >= StdoutUpdate && !j.keepOutput(&q.Update) || !j.times.Finished.IsZero() || f.gone:
		return false
	case f.next != nil:
		return f.next.push(q)
	case q.Kind == ProgressUpdate && f.progress != nil:
		*f.progress = *q.Progress
		return false
	case q.Kind == ProgressUpdate:
		q.Progress = new(*q.Progress)
		f.progress = q.Progress
	case q.Kind == StartUpdate && len(f.starts) == mostStarts:
		f.queue[f.starts[mostStarts-1]].PID = q.PID
		return false
	case q.Kind == StartUpdate:
		f.starts = append(f.starts, len(f.queue))
	case q.Kind == LogUpdate && f.logBytes > logBudget:
		f.dropped++
		return false
	case q.Kind == LogUpdate:
		const overhead = 256
		f.logBytes += overhead + len(q.Record.Message) + q.Record.Fields.Size()
	}
	if f.queue = append(f.queue, q); len(f.queue) == 1 {
		select {
		case f.more <- struct{}{}:
		default:
		}
		j.pump()
	}
	return true
}

// collect takes what is queued, and returns a channel that tells of more.
func (j *Job) collect() ([]queued, <-chan struct{}) {
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.openFeed()
	batch := f.queue
	if f.dropped > 0 {
		fields, _ := protocol.Encode(map[string]int{"dropped": f.dropped})
		record := &Record{Level: "warn", Message: fmt.Sprintf("%d log records were dropped", f.dropped), Fields: fields}
		batch = append(batch, queued{Kind: LogUpdate, Record: record})
	}
	f.queue, f.progress, f.starts, f.logBytes, f.dropped = nil, nil, nil, 0, 0
	return batch, f.more
}

func (j *Job) discard() {
	j.mu.Lock()
	j.openFeed().gone = true
	j.mu.Unlock()
	batch, _ := j.collect()
	release(batch)
}

// redirect hands j's updates, past and future, to another job.
func (j *Job) redirect(to *Job) {
	var refused []queued
	j.mu.Lock()
	f := j.openFeed()
	for _, q := range f.queue {
		if !to.push(q) {
			refused = append(refused, q)
		}
	}
	f.queue, f.next = nil, to
	j.mu.Unlock()
	release(refused)
}

func (j *Job) streamed() bool {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.feed != nil && j.feed.streamed
}
