package peer

import "time"

// A torrent is the notifications that a worker has sent since its last reply. To wake the host for each of a quick run
// of them would take a third of the worker's time, so the host lets them gather.
type torrent struct {
	count int
	bytes int       // since the last pause
	last  time.Time // when that was asked for
}

func (t *torrent) add(size int) { t.count, t.bytes = t.count+1, t.bytes+size }

// pause returns how long to leave the wire unread, now that it is empty.
func (t *torrent) pause() time.Duration {
	const (
		gather = 100 * time.Microsecond
		long   = 256      // so that a pause before the reply adds little to the job's time
		ample  = 32 << 10 // a pause could leave the worker with a full pipe
	)
	bytes, last := t.bytes, t.last
	if t.bytes = 0; t.count < long {
		return 0
	}
	if t.last = time.Now(); bytes == 0 || bytes >= ample || t.last.Sub(last) > 4*gather {
		return 0
	}
	return gather
}
