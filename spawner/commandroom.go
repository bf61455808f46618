package spawner

// commandRoom learns how many commands the system has processes and descriptors for, so that the rest wait their turn
// rather than fail. It is guarded by the scheduler's lock.
type commandRoom struct {
	running int
	added   int
	limit   int // 0 until a command has found no room
}

func (r *commandRoom) full() bool { return r.limit > 0 && r.running >= r.limit }

// add counts a command, and returns a function that tells whether it has been the only one since.
func (r *commandRoom) add() (alone func() bool) {
	r.running++
	r.added++
	first, mark := r.running == 1, r.added
	return func() bool { return first && r.added == mark }
}

// remove counts a command's end. Each that had room makes the pool try for one more.
func (r *commandRoom) remove(noRoom bool) {
	r.running--
	if noRoom {
		r.limit = max(r.running, 1)
	} else if r.limit > 0 {
		r.limit++
	}
}
