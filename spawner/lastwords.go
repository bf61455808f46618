package spawner

import "time"

const (
	headSize, tailSize = 1 << 10, 4 << 10
	// burstGap is the silence after which what is printed counts as a new burst.
	burstGap = 250 * time.Millisecond
)

// lastWords keeps the end of a stream, and the start of its last burst: a runtime that gives up says why first, and can
// then print long traces.
type lastWords struct {
	head, tail []byte
	burst      int // bytes
	at         time.Time
}

func (w *lastWords) add(data []byte) {
	if len(data) == 0 {
		return
	}
	now := time.Now()
	if now.Sub(w.at) > burstGap {
		w.head, w.burst = w.head[:0], 0
	}
	w.at, w.burst = now, w.burst+len(data)
	w.head = append(w.head, data[:min(len(data), headSize-len(w.head))]...)
	data = data[max(len(data)-tailSize, 0):]
	excess := max(len(w.tail)+len(data)-tailSize, 0)
	w.tail = append(w.tail[:copy(w.tail, w.tail[excess:])], data...)
}

func (w *lastWords) String() string {
	cut := w.burst - len(w.tail)
	if cut <= len(w.head) {
		return string(w.head[:max(cut, 0)]) + string(w.tail)
	}
	return string(w.head) + "\n…\n" + string(w.tail)
}
