package worker

import (
	"container/list"
	"sync"
)

// slots decides when the jobs in the caller's process run: in order, nested ones first, and so many at once.
type slots struct {
	mu      sync.Mutex // guards the rest, and every claim
	free    int        // below 0 after a job has had to go on without waiting for one
	waiting list.List  // of *claim, the deepest first
}

// claim is one job's part in slots.
type claim struct {
	depth int
	turn  chan struct{} // gets a token when it may run

	place    *list.Element // while it waits
	running  bool          // its turn has come, and it has not left since
	holds    bool          // it is running, and has no children
	children int           // its nested jobs that have no outcome
}

// enter queues c. If it has a parent, that gives up its slot until endChild.
func (s *slots) enter(c, parent *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	behind := s.waiting.Back()
	for behind != nil && behind.Value.(*claim).depth < c.depth {
		behind = behind.Prev()
	}
	if behind == nil {
		c.place = s.waiting.PushFront(c)
	} else {
		c.place = s.waiting.InsertAfter(c, behind)
	}
	if parent != nil {
		parent.children++
		s.settleLocked(parent)
	}
	s.dispatchLocked()
}

// endChild gives parent its slot back if that was its last child. Called before the child leaves, it lets no third job
// slip in.
func (s *slots) endChild(parent *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	parent.children--
	s.settleLocked(parent)
}

// leave gives up c's slot, or its place in the queue.
func (s *slots) leave(c *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.place != nil {
		s.waiting.Remove(c.place)
	}
	c.place, c.running = nil, false
	s.settleLocked(c)
	s.dispatchLocked()
}

// reenter queues c, which has left, ahead of the jobs that have not begun.
func (s *slots) reenter(c *claim) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c.place = s.waiting.PushFront(c)
	s.dispatchLocked()
}

func (s *slots) dispatchLocked() {
	for s.free > 0 && s.waiting.Len() > 0 {
		c := s.waiting.Remove(s.waiting.Front()).(*claim)
		c.place, c.running = nil, true
		s.settleLocked(c)
		c.turn <- struct{}{}
	}
}

// settleLocked takes or frees a slot, as c's state now calls for.
func (s *slots) settleLocked(c *claim) {
	needs := c.running && c.children == 0
	switch {
	case needs && !c.holds:
		s.free--
	case c.holds && !needs:
		s.free++
	}
	c.holds = needs
}
