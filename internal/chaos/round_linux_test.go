package chaos

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// round is one deck, from its deal to its audit.
type round struct {
	*trial
	load
	deck   []*card // in order of id; the nested jobs come last, each after its parent
	top    int     // how many are not nested
	ending *kind   // the card that closes the pool, if there is one
	next   atomic.Int64

	mu     sync.Mutex
	faults []fault
}

// load is how many callers play a round, and how many cards each has in flight.
type load struct{ callers, batch int }

func (l load) inFlight() int { return l.callers * l.batch }

// light leaves workers idle between jobs, for which a pool has other paths than for a queue.
var light = load{callers: 2, batch: 1}

// fault is something that must not happen.
type fault struct {
	card *card // nil if it is the whole pool's
	text string
}

func (r *round) fault(c *card, format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults = append(r.faults, fault{c, fmt.Sprintf(format, args...)})
}

// card returns the one with that id, or nil if it is of another round.
func (r *round) card(id int) *card {
	i := id - r.deck[0].id
	if i < 0 || i >= len(r.deck) {
		return nil
	}
	return r.deck[i]
}

// playRound plays a hand, and ends the test if anything was wrong.
func (tr *trial) playRound(rng *rand.Rand, h hand, l load) {
	r := tr.deal(rng, h)
	r.load = l
	tr.round.Store(r)
	defer tr.round.Store(nil)
	finished := r.play() && r.awaitIdle()
	r.readLedger()
	if finished {
		r.audit()
	}
	r.report(finished)
}

func (tr *trial) deal(rng *rand.Rand, h hand) *round {
	rng.Shuffle(len(h), func(i, j int) { h[i], h[j] = h[j], h[i] })
	r := &round{trial: tr, top: len(h)}
	for _, k := range h {
		r.deck = append(r.deck, tr.newCard(rng, k))
	}
	for i := 0; i < len(r.deck); i++ {
		c := r.deck[i]
		c.id = tr.dealt + i
		if c.kind.method == "nest" && c.depth() < 3 {
			tr.dealChildren(rng, c)
			r.deck = append(r.deck, c.children...)
		}
		if c.is(endings...) {
			r.ending = c.kind
		}
	}
	tr.dealt += len(r.deck)
	return r
}

func (c *card) depth() int {
	if c.parent == nil {
		return 0
	}
	return 1 + c.parent.depth()
}

// play has the callers work through the deck. It gives up, leaving them behind, once a batch has taken too long.
func (r *round) play() bool {
	done, late := make(chan struct{}), make(chan []*card, r.callers)
	var callers sync.WaitGroup
	for range r.callers {
		callers.Go(func() {
			for cards := r.nextBatch(); len(cards) > 0; cards = r.nextBatch() {
				timer := time.AfterFunc(testkit.Patience, func() { late <- cards })
				r.playBatch(cards)
				if !timer.Stop() {
					return
				}
			}
		})
	}
	go func() {
		callers.Wait()
		close(done)
	}()
	select {
	case <-done:
		if r.next.Load() >= int64(r.top) {
			return true
		}
		r.fault(nil, "every caller had a batch that took over %v", testkit.Patience)
	case cards := <-late:
		r.next.Store(int64(r.top))
		r.fault(nil, "the cards from %d were not over after %v", cards[0].id, testkit.Patience)
		for _, c := range cards {
			if !c.played.Load() && (c.kind != plain || c.unheard()) {
				r.fault(c, "did not end in time")
			}
		}
	}
	return false
}

func (r *round) nextBatch() []*card {
	to := int(r.next.Add(int64(r.batch)))
	return r.deck[min(to-r.batch, r.top):min(to, r.top)]
}

// awaitIdle waits for what callers cannot: the end of nested jobs whose parents have gone, and the last calls of OnDone.
func (r *round) awaitIdle() bool {
	var gaveUp atomic.Bool
	defer gaveUp.Store(true)
	idle := inTime(func() {
		for !gaveUp.Load() && (busy(r.pool) || busy(r.other) || slices.ContainsFunc(r.deck, (*card).unheard)) {
			time.Sleep(time.Millisecond)
		}
	})
	if idle {
		return true
	}
	r.fault(nil, "the pools were not idle %v after the last caller had finished", testkit.Patience)
	for _, c := range r.deck {
		if c.unheard() {
			r.fault(c, "has a try for which OnDone was not called")
		}
	}
	return false
}

func busy(pool *spawner.Pool) bool {
	stats := pool.Stats()
	return stats.Queued != 0 || stats.Running != 0 ||
		slices.ContainsFunc(stats.Workers, func(w spawner.WorkerStats) bool { return len(w.Jobs) > 0 })
}
