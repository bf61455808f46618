package sched

// list is a line of items, any of which can leave in constant time. Each has its own node, so nothing is allocated.
type list[T any] struct {
	head, tail *node[T]
	len        int
}

type node[T any] struct {
	item       *T
	list       *list[T] // nil while it is in none
	prev, next *node[T]
}

// first returns nil if l is empty.
func (l *list[T]) first() *T {
	if l.head == nil {
		return nil
	}
	return l.head.item
}

func (l *list[T]) pushFront(k *node[T]) { l.insert(k, nil, l.head) }
func (l *list[T]) pushBack(k *node[T])  { l.insert(k, l.tail, nil) }

// insertInOrder puts k in front of the first item that it comes before. Near the front, that is cheap.
func (l *list[T]) insertInOrder(k *node[T], comesBefore func(*T) bool) {
	next := l.head
	for next != nil && !comesBefore(next.item) {
		next = next.next
	}
	l.insert(k, *l.before(next), next)
}

func (l *list[T]) insert(k, prev, next *node[T]) {
	k.list, k.prev, k.next = l, prev, next
	*l.after(prev), *l.before(next) = k, k
	l.len++
}

// leave takes k out of its list, if it is in one.
func (k *node[T]) leave() {
	l := k.list
	if l == nil {
		return
	}
	*l.after(k.prev), *l.before(k.next) = k.next, k.prev
	k.list, k.prev, k.next = nil, nil, nil
	l.len--
}

func (l *list[T]) after(k *node[T]) **node[T] {
	if k == nil {
		return &l.head
	}
	return &k.next
}

func (l *list[T]) before(k *node[T]) **node[T] {
	if k == nil {
		return &l.tail
	}
	return &k.prev
}
