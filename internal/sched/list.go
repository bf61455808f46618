package sched

// list is a line of items, any of which can leave in constant time. Each has its own link, so nothing is allocated.
type list[T any] struct {
	head, tail *link[T]
	len        int
}

type link[T any] struct {
	item       *T
	list       *list[T] // nil while it is in none
	prev, next *link[T]
}

// first returns nil if l is empty.
func (l *list[T]) first() *T {
	if l.head == nil {
		return nil
	}
	return l.head.item
}

func (l *list[T]) pushFront(k *link[T]) { l.insert(k, nil, l.head) }
func (l *list[T]) pushBack(k *link[T])  { l.insert(k, l.tail, nil) }

func (l *list[T]) insert(k, prev, next *link[T]) {
	k.list, k.prev, k.next = l, prev, next
	*l.after(prev), *l.before(next) = k, k
	l.len++
}

// leave takes k out of its list, if it is in one.
func (k *link[T]) leave() {
	l := k.list
	if l == nil {
		return
	}
	*l.after(k.prev), *l.before(k.next) = k.next, k.prev
	k.list, k.prev, k.next = nil, nil, nil
	l.len--
}

func (l *list[T]) after(k *link[T]) **link[T] {
	if k == nil {
		return &l.head
	}
	return &k.next
}

func (l *list[T]) before(k *link[T]) **link[T] {
	if k == nil {
		return &l.tail
	}
	return &k.prev
}
