package spawner

// queue is a line of tasks, the most deeply nested first, any of which can leave in constant time.
type queue struct {
	head   *task
	tails  []*task // the last task of each depth, if there is one
	len    int
	nested int
}

// pushBack puts t behind the tasks of its depth.
func (q *queue) pushBack(t *task) { q.insertAfter(q.last(t.req.Depth), t) }

// pushFront puts t before the tasks of its depth.
func (q *queue) pushFront(t *task) { q.insertAfter(q.last(t.req.Depth+1), t) }

// last returns the last task that is nested at least that deep, or nil.
func (q *queue) last(depth int) *task {
	for ; depth < len(q.tails); depth++ {
		if q.tails[depth] != nil {
			return q.tails[depth]
		}
	}
	return nil
}

func (q *queue) insertAfter(prev, t *task) {
	link, depth := q.after(prev), t.req.Depth
	t.line, t.prev, t.next = q, prev, *link
	if *link = t; t.next != nil {
		t.next.prev = t
	}
	for len(q.tails) <= depth {
		q.tails = append(q.tails, nil)
	}
	if t.next == nil || t.next.req.Depth != depth {
		q.tails[depth] = t
	}
	q.len, q.nested = q.len+1, q.nested+min(depth, 1)
}

func (q *queue) remove(t *task) *task {
	depth := t.req.Depth
	if *q.after(t.prev) = t.next; t.next != nil {
		t.next.prev = t.prev
	}
	if q.tails[depth] == t {
		if q.tails[depth] = t.prev; t.prev != nil && t.prev.req.Depth != depth {
			q.tails[depth] = nil
		}
	}
	t.line, t.prev, t.next = nil, nil, nil
	q.len, q.nested = q.len-1, q.nested-min(depth, 1)
	return t
}

func (q *queue) after(t *task) **task {
	if t == nil {
		return &q.head
	}
	return &t.next
}
