package chaos

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
)

type kind string

// Kinds of job. The first five are the worker's acts.
const (
	plain kind = "plain"
	fail  kind = "fail"
	exit  kind = "exit"
	flood kind = "flood"
	hang  kind = "hang" // ignores its cancellation and SIGTERM; the caller times it out or cancels it

	unknownMethod kind = "unknown method"
	badParams     kind = "bad params"
	noWait        kind = "no wait"
	queueLimit    kind = "queue limit"
	runLimit      kind = "run limit"
	cancelEarly   kind = "cancel early"
	cancelRunning kind = "cancel running"
	endContext    kind = "end context"
	pause         kind = "pause"
	signal        kind = "signal"
)

// Kinds of disturbance.
const (
	killWorker kind = "kill worker"
	stopWorker kind = "stop worker"
	reload     kind = "reload"
	resize     kind = "resize"
)

// card is one job or one disturbance. A job's id is its place in the deck.
type card struct {
	kind  kind
	ms    int           // how long the handler waits
	delay time.Duration // its limit, or how long the caller waits before it acts
	pick  int           // settles any other choice

	// What became of a job.
	accepted  bool
	outcomes  int32
	err       *wproto.Error
	at        start // in its result
	told      int   // the pid that OnStart gave
	cancelled bool
	signalled bool
}

func (c *card) isJob() bool {
	return !slices.Contains([]kind{killWorker, stopWorker, reload, resize}, c.kind)
}

func (c *card) hasRunLimit() bool { return c.kind == runLimit || c.kind == hang && c.pick%2 == 0 }

// deal returns that many jobs, shuffled with disturbances. What costs a process or a wait is rarer than the rest.
func deal(rng *rand.Rand, jobs int, shared bool) []card {
	var deck []card
	add := func(n int, kinds ...kind) {
		for _, k := range kinds {
			for i := range n {
				c := card{kind: k, delay: time.Duration(1+rng.IntN(3000)) * time.Microsecond, pick: rng.IntN(1 << 20)}
				if slices.Contains([]kind{runLimit, cancelRunning, endContext, pause, signal}, k) {
					if c.ms = testkit.Forever; i%2 == 1 {
						// Half end just as the caller acts, which is when the next job is at risk.
						c.ms = int(c.delay.Round(time.Millisecond).Milliseconds())
					}
				}
				deck = append(deck, c)
			}
		}
	}
	add(jobs/200, fail, unknownMethod, badParams, noWait, queueLimit, cancelEarly)
	add(8+jobs/1500, runLimit, cancelRunning, endContext, pause, signal)
	add(6+jobs/5000, flood)
	add(2+jobs/20_000, hang)
	if !shared { // it would take its neighbours along, through no fault of the host
		add(2+jobs/10_000, exit)
	}
	add(jobs-len(deck), plain)
	add(8+jobs/4000, killWorker, stopWorker)
	add(2+jobs/25_000, reload, resize)
	rng.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
	return deck
}
