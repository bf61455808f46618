package sched

// A lane holds the queued jobs that need the same thing to start, so its first job is never in the way of another.
type lane uint8

const (
	sharedLane  lane = iota // any free slot
	aloneLane               // a worker to itself
	commandLane             // room for a process
	lanes
)

// queue is the jobs that wait for a worker.
type queue struct {
	lines    [lanes][]*list[Job] // by depth
	len      int
	nested   int
	commands int
}

// before is the order in which jobs are served: the most deeply nested first, and then the oldest.
func (j *Job) before(other *Job) bool {
	if j.Depth != other.Depth {
		return j.Depth > other.Depth
	}
	return j.number < other.number
}

// line counts j as queued, and returns the line that it is to join.
func (q *queue) line(j *Job, l lane) *list[Job] {
	for len(q.lines[l]) <= j.Depth {
		q.lines[l] = append(q.lines[l], new(list[Job]))
	}
	q.count(j, 1)
	return q.lines[l][j.Depth]
}

func (q *queue) remove(j *Job) {
	j.node.leave()
	q.count(j, -1)
}

func (q *queue) count(j *Job, change int) {
	q.len += change
	if j.Depth > 0 {
		q.nested += change
	}
	if j.Command {
		q.commands += change
	}
}

// first returns the next job of a lane, or nil.
func (q *queue) first(l lane) *Job {
	for depth := len(q.lines[l]) - 1; depth >= 0; depth-- {
		if j := q.lines[l][depth].first(); j != nil {
			return j
		}
	}
	return nil
}

// firsts appends the next job of each lane to dst, in the order in which they are served.
func (q *queue) firsts(dst []*Job) []*Job {
	for l := range lanes {
		j := q.first(l)
		if j == nil {
			continue
		}
		dst = append(dst, j)
		for i := len(dst) - 1; i > 0 && j.before(dst[i-1]); i-- {
			dst[i-1], dst[i] = j, dst[i-1]
		}
	}
	return dst
}

// all returns every job.
func (q *queue) all() (jobs []*Job) {
	for _, lines := range q.lines {
		for _, line := range lines {
			for k := line.head; k != nil; k = k.next {
				jobs = append(jobs, k.item)
			}
		}
	}
	return jobs
}
