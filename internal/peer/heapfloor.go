package peer

import (
	"sync"
	"weak"
)

// A heapFloor is memory that is held and never used. Every reply is fresh memory, so a program with a heap of a few MiB
// would collect, and hand pages back to the system, after every few MiB of them: a third of the time that a large blob
// takes. While one of these is held, it does so after 8 MiB more.
type heapFloor [8 << 20]byte

var floors struct {
	sync.Mutex
	current weak.Pointer[heapFloor]
}

// weigh counts a message, and takes the floor once the link has shown that it is busy.
func (l *Link) weigh(size int) {
	const overhead, busy = 256, 512 << 10
	if l.floor != nil {
		return
	}
	if l.traffic += overhead + size; l.traffic >= busy {
		l.floor = sharedFloor()
	}
}

// sharedFloor returns the program's one heapFloor.
func sharedFloor() *heapFloor {
	floors.Lock()
	defer floors.Unlock()
	floor := floors.current.Value()
	if floor == nil {
		floor = new(heapFloor)
		floors.current = weak.Make(floor)
	}
	return floor
}
