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
	current weak.Pointer[heapFloor] // the program's only one
	held    sync.Pool               // lets go of it after two collections
}

// weigh counts a message. The floor stays for as long as some link keeps busy.
func (l *Link) weigh(size int) {
	const overhead, busy = 256, 1 << 20
	if l.traffic += overhead + size; l.traffic >= busy {
		l.traffic = 0
		holdFloor()
	}
}

func holdFloor() {
	floors.Lock()
	defer floors.Unlock()
	floor := floors.current.Value()
	if floor == nil {
		floor = new(heapFloor)
		floors.current = weak.Make(floor)
	}
	floors.held.Put(floor)
}
