package detached

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
)

// keeper writes a job's record. One that the disk refuses it holds in memory, and gives to readers on a socket.
type keeper struct {
	dir     jobDir
	unsaved atomic.Pointer[encoded] // nil while the disk is up to date
}

// open takes all that the keeper will need of the disk while there is some.
func (k *keeper) open() error {
	return cmp.Or(k.dir.lock(), k.dir.reserve(), k.dir.listen(unsavedSocket, func(conn net.Conn) {
		data := k.unsaved.Load()
		if data != nil {
			_, _ = data.writeTo(conn) // the reader may have left
		}
	}))
}

// save records job. If it fails, readers on this machine see job all the same. Calls must not overlap.
func (k *keeper) save(job Job) error {
	write := k.dir.write
	if job.Done() {
		write = k.dir.writeReserved
	}
	err := write(job)
	if err == nil {
		k.unsaved.Store(nil)
		return nil
	}
	err = k.dir.unwritable(err)
	if job.Done() {
		job.Unsaved = fmt.Sprintf("the job ended as %s, but %v", job.Status, err)
		brief := job // if the supervisor goes too, this much is known
		brief.Status, brief.Finished, brief.Outcome = wproto.Running, time.Time{}, wproto.Outcome{}
		_ = k.dir.writeReserved(brief)
	}
	data, encodeErr := encode(job)
	k.unsaved.Store(&data)
	return errors.Join(err, encodeErr)
}

// insist writes a last record that save could not, as soon as there is room. It gives up when ctx ends, or the job's
// directory is removed.
func (k *keeper) insist(ctx context.Context, job Job) error {
	const shortest, longest = 100 * time.Millisecond, 30 * time.Second
	for pause := shortest; ; pause = min(2*pause, longest) {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		err := k.dir.writeReserved(job)
		if err == nil || errors.Is(err, fs.ErrNotExist) || ctx.Err() != nil {
			return err
		}
	}
}
