package wproto

import (
	"context"
	"iter"

	"github.com/wproto/wproto/protocol"
)

type (
	// Progress is how far a job has come.
	Progress = protocol.Progress
	// Record is a log record from a job.
	Record = protocol.Record
)

// UpdateKind says which field of an [Update] is set.
type UpdateKind uint8

// The kinds of update.
const (
	ItemUpdate     UpdateKind = iota + 1 // Item; only with Request.Stream
	ProgressUpdate                       // Progress
	LogUpdate                            // Record; only with Request.Logs
	StartUpdate                          // PID; only with Request.Watch, and again if the job moves to another worker
	StdoutUpdate                         // Data; only with OutputLive
	StderrUpdate                         // Data; likewise
)

// Update is something that a job sends before its outcome.
type Update struct {
	Kind     UpdateKind
	Item     Payload
	Progress *Progress
	Record   *Record
	Data     []byte
	PID      int
}

// Updates yields the job's updates in order, until it has its outcome or ctx ends. A job has one reader, and whatever
// comes after that has left its loop is discarded.
//
// Items and output wait for the reader, and slow only their own job. Of progress the latest wins. Log records that are
// 1 MiB ahead of it are dropped, and a later record counts them.
func (j *Job) Updates(ctx context.Context) iter.Seq[Update] {
	return func(yield func(Update) bool) {
		defer j.discard()
		for finished := false; ; {
			batch, more := j.collect()
			for i, q := range batch {
				if ctx.Err() != nil || !yield(q.Update) {
					release(batch[i:])
					return
				}
				release(batch[i : i+1])
			}
			if finished {
				return
			}
			select {
			case <-more:
			case <-j.Done():
				finished = true
			case <-ctx.Done():
				return
			}
		}
	}
}

// Subscribe is Updates for those who have many jobs: it calls each for every update, on a goroutine that starts with
// the first, and then done. If there is no update, done runs on whichever goroutine ends the job, which can be a caller
// of Cancel, so it must not block.
func (j *Job) Subscribe(each func(Update), done func()) {
	j.mu.Lock()
	j.each, j.afterEach = each, done
	j.pump()
	j.mu.Unlock()
	j.whenDone(func() {
		j.mu.Lock()
		unused := j.each != nil
		j.each, j.afterEach = nil, nil
		j.mu.Unlock()
		if unused {
			done()
		}
	})
}

// pump starts a subscriber's goroutine, if there is one and something for it. It is called with mu held.
func (j *Job) pump() {
	each, done := j.each, j.afterEach
	if each == nil || j.feed == nil || len(j.feed.queue) == 0 {
		return
	}
	j.each = nil
	go func() {
		for u := range j.Updates(context.Background()) {
			each(u)
		}
		done()
	}()
}
