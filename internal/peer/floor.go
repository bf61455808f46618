package peer

import (
	"sync"
	"weak"
)

// A heapFloor is memory that is held and never used. Each large message is fresh memory, so a program with a heap of a few
// MiB would collect, and hand pages back to the system, after every third or fourth: a third of the time that they
// take. While one of these is held, it does so after 8 MiB more.
type heapFloor [8 << 20]byte

var floors struct {
	sync.Mutex
	current weak.Pointer[heapFloor]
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
