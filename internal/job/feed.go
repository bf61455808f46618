package job

import (
	"context"
	"fmt"
	"iter"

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

// feed holds a job's updates for their reader. It is guarded by the job's lock.
type feed[O any] struct {
	queue    []queued
	more     chan struct{}
	progress *protocol.Progress // the one in queue, if any
	starts   []int              // where they are in queue
	logBytes int
	dropped  int
	gone     bool      // the reader has left
	streamed bool      // there has been an item
	next     *State[O] // takes the updates in this job's place

	output   *Output // nil for a job that stands for another, which gets only what is live
	captured [2][]byte
}

type queued struct {
	protocol.Update
	cost  int
	meter Meter
}

func release(batch ...queued) {
	for _, q := range batch {
		if q.meter != nil {
			q.meter.Release(q.cost)
		}
	}
}

func (s *State[O]) feedLocked() *feed[O] {
	if s.feed == nil {
		s.feed = &feed[O]{more: make(chan struct{}, 1)}
	}
	return s.feed
}

// Push passes an update on to the job's reader. Once it has been consumed or discarded, meter, if it is not nil, is
// given cost. The update's Data must not be changed afterwards. Push returns false if the update came after the
// outcome, and went to no file.
func (s *State[O]) Push(u protocol.Update, cost int, meter Meter) bool {
	filed := u.Kind >= protocol.StdoutUpdate && s.file != nil
	if filed {
		s.appendToFile(u.Data)
	}
	q := queued{u, cost, meter}
	if s.enqueue(q) {
		return true
	}
	release(q)
	return filed || !s.Finished()
}

// enqueue reports whether q was queued.
func (s *State[O]) enqueue(q queued) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feedLocked()
	f.streamed = f.streamed || q.Kind == protocol.ItemUpdate
	if q.Kind >= protocol.StdoutUpdate && f.output != nil {
		s.captureLocked(q.Update)
		if !f.output.Live {
			return false
		}
	}
	switch {
	case s.Finished() || f.gone:
		return false
	case f.next != nil:
		return f.next.enqueue(q)
	case q.Kind == protocol.ProgressUpdate && f.progress != nil:
		*f.progress = *q.Progress
		return false
	case q.Kind == protocol.ProgressUpdate:
		q.Progress = new(*q.Progress)
		f.progress = q.Progress
	case q.Kind == protocol.StartUpdate && len(f.starts) == mostStarts:
		f.queue[f.starts[mostStarts-1]].PID = q.PID
		return false
	case q.Kind == protocol.StartUpdate:
		f.starts = append(f.starts, len(f.queue))
	case q.Kind == protocol.LogUpdate && f.logBytes > logBudget:
		f.dropped++
		return false
	case q.Kind == protocol.LogUpdate:
		const overhead = 256
		f.logBytes += overhead + len(q.Record.Message) + q.Record.Fields.Size()
	}
	f.queue = append(f.queue, q)
	if len(f.queue) == 1 {
		s.wakeReaderLocked()
	}
	return true
}

func (s *State[O]) wakeReaderLocked() {
	select {
	case s.feed.more <- struct{}{}:
	default:
	}
	if s.reader != nil {
		go s.reader()
		s.reader = nil
	}
}

// collect takes what is queued, and returns a channel that tells of more.
func (s *State[O]) collect() ([]queued, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f := s.feedLocked()
	batch := f.queue
	if f.dropped > 0 {
		fields, _ := protocol.Encode(map[string]int{"dropped": f.dropped})
		record := &protocol.Record{Level: "warn", Message: fmt.Sprintf("%d log records were dropped", f.dropped), Fields: fields}
		batch = append(batch, queued{Kind: protocol.LogUpdate, Record: record})
	}
	f.queue, f.progress, f.starts, f.logBytes, f.dropped = nil, nil, nil, 0, 0
	return batch, f.more
}

// Updates yields the job's updates in order, until it has its outcome or ctx ends. Later ones are discarded.
func (s *State[O]) Updates(ctx context.Context) iter.Seq[protocol.Update] {
	return func(yield func(protocol.Update) bool) {
		defer s.discard()
		for {
			last := s.Finished()
			batch, more := s.collect()
			for i, q := range batch {
				if ctx.Err() != nil || !yield(q.Update) {
					release(batch[i:]...)
					return
				}
				release(q)
			}
			if last {
				return
			}
			select {
			case <-more:
			case <-s.Done():
			case <-ctx.Done():
				return
			}
		}
	}
}

func (s *State[O]) discard() {
	s.mu.Lock()
	s.feedLocked().gone = true
	s.mu.Unlock()
	batch, _ := s.collect()
	release(batch...)
}

// Subscribe is Updates for those who have many jobs: it calls each for every update, on a goroutine that starts with
// the first, and then done. If there is no update, done runs as for WhenDone.
func (s *State[O]) Subscribe(each func(protocol.Update), done func()) {
	s.mu.Lock()
	s.reader = func() {
		for u := range s.Updates(context.Background()) {
			each(u)
		}
		done()
	}
	if s.feed != nil && len(s.feed.queue) > 0 {
		s.wakeReaderLocked()
	}
	s.mu.Unlock()
	s.WhenDone(func() {
		s.mu.Lock()
		unused := s.reader != nil
		s.reader = nil
		s.mu.Unlock()
		if unused {
			done()
		}
	})
}

// Redirect hands the job's updates, past and future, to another.
func (s *State[O]) Redirect(to *State[O]) {
	var refused []queued
	s.mu.Lock()
	f := s.feedLocked()
	for _, q := range f.queue {
		if !to.enqueue(q) {
			refused = append(refused, q)
		}
	}
	f.queue, f.next = nil, to
	s.mu.Unlock()
	release(refused...)
}

// Streamed reports whether the job has sent an item.
func (s *State[O]) Streamed() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.feed != nil && s.feed.streamed
}
