package chaos

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
)

// kind is a kind of job or disturbance.
type kind struct {
	name   string
	method string // "" for a disturbance
	act    string // see testdata/worker/main.go
	every  int    // there is one in this many jobs; what costs a process or a wait is rarer than the rest
	least  int    // and this many besides in each trial
	aim    string // what must become of one, in each trial
	only   func(setup) bool
}

func (k *kind) String() string { return k.name }

var (
	plain         = &kind{name: "plain", method: "run", aim: "wore out a worker"}
	fail          = &kind{name: "fail", method: "run", act: "fail", every: 400, least: 4, aim: "failed"}
	unknownMethod = &kind{name: "unknown method", method: "absent", every: 400, least: 4, aim: "refused"}
	badParams     = &kind{name: "bad params", method: "run", every: 400, least: 4, aim: "refused"}
	noWait        = &kind{name: "no wait", method: "run", every: 400, least: 8, aim: "queue full"}
	flood         = &kind{name: "flood", method: "run", act: "flood", every: 20_000, least: 2, aim: "completed"}

	queueLimit    = &kind{name: "queue limit", method: "run", every: 400, least: 8, aim: "timeout while waiting"}
	runLimit      = &kind{name: "run limit", method: "run", every: 3000, least: 4, aim: "timeout while running"}
	cancelEarly   = &kind{name: "cancel early", method: "run", every: 400, least: 8, aim: "cancelled while waiting"}
	cancelRunning = &kind{name: "cancel running", method: "run", every: 2000, least: 6, aim: "cancelled while running"}
	endContext    = &kind{name: "end context", method: "run", every: 3000, least: 6, aim: "cancelled while running"}
	hang          = &kind{name: "hang", method: "run", act: "hang", every: 40_000, least: 1, aim: "stopped by force"}
	pause         = &kind{name: "pause", method: "run", every: 3000, least: 4, aim: "paused", only: oneSlot}
	signal        = &kind{name: "signal", method: "run", every: 5000, least: 8, aim: "crashed by its signal", only: oneSlot}
	// On a worker with several slots, the two above have effect only when the job is alone.
	pauseShared  = &kind{name: "pause shared", method: "run", every: 3000, least: 4, aim: "refused as shared", only: manySlots}
	signalShared = &kind{name: "signal shared", method: "run", every: 3000, least: 2, aim: "refused as shared", only: manySlots}

	exit   = &kind{name: "exit", method: "run", act: "exit", every: 20_000, least: 1, aim: "crashed by an exit"}
	hog    = &kind{name: "hog", method: "run", act: "hog", every: 100_000, least: 1, aim: "crashed by the memory limit", only: limited}
	bloat  = &kind{name: "bloat", method: "hold", every: 200_000, least: 1, aim: "killed its reader", only: eager}
	poison = &kind{name: "poison", method: "run", act: "poison", every: 10_000, least: 2, aim: "rejected by poison", only: fragile}

	smallBlob  = &kind{name: "small blob", method: "mirror", every: 200, least: 8, aim: "completed"}
	largeBlob  = &kind{name: "large blob", method: "mirror", every: 3000, least: 3, aim: "completed"}
	stream     = &kind{name: "stream", method: "stream", every: 1000, least: 4, aim: "completed"}
	slowStream = &kind{name: "slow stream", method: "stream", every: 15_000, least: 1, aim: "completed"}
	leftStream = &kind{name: "left stream", method: "stream", every: 10_000, least: 2, aim: "cancelled while running"}
	output     = &kind{name: "output", method: "run", act: "print", every: 2000, least: 4, aim: "completed", only: piped}
	noOutput   = &kind{name: "no output", method: "run", act: "print", every: 2000, least: 2, aim: "refused", only: unpiped}

	retryFail = &kind{name: "retry fail", method: "run", act: "fail", every: 1000, least: 4, aim: "tried again"}
	retryExit = &kind{name: "retry exit", method: "run", act: "exit", every: 50_000, least: 1, aim: "tried again"}
	retryLate = &kind{name: "retry late", method: "run", act: "linger", every: 15_000, least: 2, aim: "tried again"}

	parent        = &kind{name: "parent", method: "nest", every: 2000, least: 4, aim: "heard from both pools"}
	stoppedParent = &kind{name: "stopped parent", method: "nest", every: 15_000, least: 2, aim: "stopped its child"}
	leavingParent = &kind{name: "leaving parent", method: "nest", act: "leave", every: 15_000, least: 1, aim: "stopped its child"}
	crashedParent = &kind{name: "crashed parent", method: "nest", act: "exit", every: 40_000, least: 1, aim: "stopped its child"}
	child         = &kind{name: "child", method: "run"}

	killWorker = &kind{name: "kill worker", every: 6000, least: 2, aim: "done"}
	stopWorker = &kind{name: "stop worker", every: 6000, least: 4, aim: "done"}
	reload     = &kind{name: "reload", every: 50_000, least: 1, aim: "done"}
	resize     = &kind{name: "resize", every: 25_000, least: 2, aim: "done"}

	shutDown  = &kind{name: "shut down"}
	drain     = &kind{name: "drain"}
	closePool = &kind{name: "close"}
)

// endings are the kinds of which one ends each trial.
var endings = []*kind{shutDown, drain, closePool}

// mixed are the kinds that are dealt among the plain jobs.
var mixed = []*kind{
	fail, unknownMethod, badParams, noWait, flood,
	queueLimit, runLimit, cancelEarly, cancelRunning, endContext, hang, pause, signal, pauseShared, signalShared,
	exit, hog, bloat, poison,
	smallBlob, largeBlob, stream, slowStream, leftStream, output, noOutput,
	retryFail, retryExit, retryLate,
	parent, stoppedParent, leavingParent, crashedParent,
	killWorker, stopWorker, reload, resize,
}

func oneSlot(s setup) bool   { return !s.shared }
func manySlots(s setup) bool { return s.shared }
func limited(s setup) bool   { return s.memory > 0 }
func eager(s setup) bool     { return s.eager }
func fragile(s setup) bool   { return s.fragile }
func piped(s setup) bool     { return !s.stdio }
func unpiped(s setup) bool   { return s.stdio }

// costly are the kinds that a brief trial leaves out, since each has more workers started.
var costly = []*kind{
	runLimit, hang, signal, hog, slowStream, retryExit, retryLate, stoppedParent, crashedParent, reload, resize,
}

// kinds returns those of mixed that suit the trial.
func (tr *trial) kinds() []*kind {
	return slices.DeleteFunc(slices.Clone(mixed), func(k *kind) bool {
		return k.only != nil && !k.only(tr.setup) || tr.brief && slices.Contains(costly, k)
	})
}

// hand is the kind of each card of a deck, leaving out nested jobs.
type hand []*kind

func (h *hand) add(k *kind, n int) {
	for range n {
		*h = append(*h, k)
	}
}

// usualHand returns at least that many jobs, and disturbances to match.
func (tr *trial) usualHand(rng *rand.Rand, jobs int, first bool) (h hand) {
	left := jobs
	for _, k := range tr.kinds() {
		n := (jobs*max(tr.density, 1) + rng.IntN(k.every)) / k.every
		if first && tr.brief {
			n += (k.least + 1) / 2
		} else if first {
			n += k.least
		}
		h.add(k, n)
		if k.method != "" {
			left -= n
		}
	}
	h.add(plain, max(left, 20))
	return h
}

// topUpHand returns the kinds that have missed their aim, among plain jobs. Each top-up has twice as many as the last.
func (tr *trial) topUpHand() (h hand) {
	h.add(plain, tr.full.inFlight()/2)
	for _, k := range tr.missed() {
		if k == plain {
			h.add(k, 2*tr.recycle<<tr.topUps)
		}
		h.add(k, k.least<<tr.topUps)
	}
	return h
}

// lastHand closes the pool while jobs come in.
func (tr *trial) lastHand(rng *rand.Rand) (h hand) {
	h.add(plain, tr.full.inFlight()/4)
	for _, k := range []*kind{fail, smallBlob, largeBlob, stream, cancelEarly, parent} {
		h.add(k, 2)
	}
	h.add(endings[rng.IntN(len(endings))], 1)
	return h
}

// missed returns the kinds of which no card has yet had the effect that it is dealt for.
func (tr *trial) missed() []*kind {
	kinds := tr.kinds()
	if !tr.brief {
		kinds = append(kinds, plain)
	}
	return slices.DeleteFunc(kinds, func(k *kind) bool { return tr.seen[k][k.aim] > 0 })
}

// tally counts what has really become of each kind of card.
type tally map[*kind]map[string]int

func (y tally) add(k *kind, what string) { y.of(k)[what]++ }

func (y tally) of(k *kind) map[string]int {
	if y[k] == nil {
		y[k] = map[string]int{}
	}
	return y[k]
}

func (y tally) merge(other tally) {
	for k, counts := range other {
		for what, n := range counts {
			y.of(k)[what] += n
		}
	}
}

func (y tally) String() string {
	var lines []string
	for k, counts := range y {
		var parts []string
		for _, what := range slices.Sorted(maps.Keys(counts)) {
			parts = append(parts, fmt.Sprint(counts[what], " ", what))
		}
		lines = append(lines, k.name+": "+strings.Join(parts, ", "))
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}
