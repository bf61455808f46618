package chaos

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
)

const (
	bulkSize = 65536 // from which blobs go on a socket of their own
	endless  = 1 << 30
	// goodAttempt is the one from which handlers leave out their act.
	goodAttempt = 3
)

var (
	// noise is what blobs are cut from, each at a place of its own.
	noise = func() []byte {
		data := make([]byte, 1<<19)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data)
		return data
	}()
	// ballast takes over 64 MiB in PHP or Python.
	ballast = json.RawMessage("[" + strings.Repeat(`{"a":[0]},`, 300_000) + "0]")
)

// card is one job or one disturbance.
type card struct {
	kind  *kind
	id    int
	ms    int           // how long the handler waits
	size  int           // of its blob; or the lines that it prints
	items int           // that it streams
	delay time.Duration // its limit, or how long the caller waits before it acts
	pick  int           // settles any other choice

	parent   *card
	children []*card
	named    bool // it is nested, on the other pool

	mu    sync.Mutex
	tries []*try // guarded by mu while the round is played

	played atomic.Bool // its caller has finished with it, and has set what follows
	story

	starts []start // from the ledger
}

// story is what a card's caller did and saw.
type story struct {
	cancelled bool
	signalled bool
	streamed  bool
	told      int    // the last pid that OnStart gave; -1 before the first, and 0 without OnStart
	effect    string // for the tally
}

// try is one submission to a pool.
type try struct {
	job      *wproto.Job // nil if Submit refused it, or only its parent has heard of it
	refused  bool
	attempt  int
	outcome  wproto.Outcome // as OnDone, Submit or the parent gave it
	outcomes int
}

// newCard settles the details of a card. Its times are longer with each top-up, as a slow machine needs.
func (tr *trial) newCard(rng *rand.Rand, k *kind) *card {
	c := &card{kind: k}
	if k == plain {
		return c
	}
	c.delay = time.Duration(1+rng.IntN(3000*(1+tr.topUps))) * time.Microsecond
	c.pick = rng.IntN(1 << 20)
	switch k {
	case runLimit, cancelRunning, endContext, pause, signal, pauseShared, signalShared:
		c.ms = testkit.Forever
		if rng.IntN(3) > 0 { // it ends just as the caller acts, which is when the next job is at risk
			c.ms = 1 + int(c.delay.Milliseconds())
			c.delay = time.Duration(c.ms*1000-200+rng.IntN(800)) * time.Microsecond
		}
	case noWait, queueLimit, cancelEarly:
		c.ms = rng.IntN(4) / 3 // so that enough of them make a queue
	case hog:
		c.ms = testkit.Forever
	case hang, stoppedParent, retryLate, leavingParent, crashedParent: // each has first to get under way
		c.delay = 5*time.Millisecond + 4*c.delay
		c.ms = 10 + int(c.delay.Milliseconds())
	case smallBlob:
		c.size = rng.IntN(4000)
	case largeBlob:
		c.size = []int{bulkSize - 1, bulkSize, bulkSize + rng.IntN(4*bulkSize)}[rng.IntN(3)]
	case stream:
		c.items, c.size = rng.IntN(20), rng.IntN(200)
	case slowStream, leftStream: // both run out of credit
		c.size = 8000 + rng.IntN(bulkSize+8000)
		c.items = 600_000 / c.size
	case output, noOutput:
		c.size = 1 << rng.IntN(15)
	}
	if k == leftStream {
		c.items = endless
	}
	return c
}

// dealChildren gives a parent its nested jobs. Those of a parent that will not see them out wait for ever, so only the
// host can end them.
func (tr *trial) dealChildren(rng *rand.Rand, c *card) {
	for i := range 2 + rng.IntN(2) {
		k := child
		if c.kind == parent && i == 2 {
			k = []*kind{fail, smallBlob, largeBlob, parent}[rng.IntN(4)]
		}
		nested := tr.newCard(rng, k)
		nested.parent, nested.named = c, i == 1
		if c.kind != parent {
			nested.ms = testkit.Forever
		}
		c.children = append(c.children, nested)
	}
}

func (c *card) String() string {
	s := fmt.Sprintf("card %d (%s, %d ms, delay %v, pick %d)", c.id, c.kind, c.ms, c.delay, c.pick)
	if c.parent != nil {
		s += fmt.Sprintf(" nested in %d", c.parent.id)
	}
	return s
}

func (c *card) is(kinds ...*kind) bool { return slices.Contains(kinds, c.kind) }

func (c *card) hasRunLimit() bool {
	return c.is(runLimit, retryLate) || c.is(hang, stoppedParent) && c.pick%2 == 0
}

// attempts returns how many tries the job may get.
func (c *card) attempts() int {
	if c.is(retryFail, retryExit, retryLate) {
		return 2 + c.pick%3
	}
	return 1
}

func (c *card) blob() []byte { return noise[c.id%bulkSize:][:c.size] }

// printed returns what the job prints on a stream.
func (c *card) printed(stream string) string {
	return strings.Repeat(fmt.Sprintf("%s %d\n", stream, c.id), c.size)
}

// call is a nested job, as its parent is told to submit it.
type call struct {
	Method string `json:"method"`
	Params any    `json:"params"`
	Pool   string `json:"pool"`
}

func (c *card) params() any {
	switch {
	case c.kind == badParams:
		return []any{c.id, "", "soon"}
	case c.kind == bloat:
		return []any{c.id, ballast}
	case c.kind.method == "mirror":
		return []any{c.id, c.blob()}
	case c.kind.method == "stream":
		return []any{c.id, c.items, c.blob()}
	case c.kind.method == "nest":
		var calls []call
		for _, nested := range c.children {
			calls = append(calls, nested.call())
		}
		return []any{c.id, c.kind.act, c.ms, calls}
	case c.kind.act == "print":
		return []any{c.id, c.kind.act, c.size}
	case c.named:
		return map[string]any{"id": c.id, "act": c.kind.act, "n": c.ms}
	}
	return []any{c.id, c.kind.act, c.ms}
}

func (c *card) call() call {
	if c.named {
		return call{c.kind.method, c.params(), otherPool}
	}
	return call{c.kind.method, c.params(), ""}
}

type runnerFunc func(context.Context, wproto.Request) (*wproto.Job, error)

func (f runnerFunc) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	return f(ctx, req)
}

// recording returns a runner that notes on c each try that it passes on to pool.
func (c *card) recording(pool wproto.Runner) wproto.Runner {
	return runnerFunc(func(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
		job, err := pool.Submit(ctx, req)
		y := &try{job: job, refused: err != nil, attempt: max(req.Attempt, 1)}
		if err != nil {
			y.outcomes = 1
			y.outcome.Error = refusal(err)
		}
		c.mu.Lock()
		c.tries = append(c.tries, y)
		c.mu.Unlock()
		if err != nil {
			return nil, err
		}
		job.OnDone(func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			y.outcome, _ = job.Outcome()
			y.outcomes++
		})
		return job, nil
	})
}

// refusal gives an error of Submit the form of an outcome.
func refusal(err error) *wproto.Error {
	e, ok := errors.AsType[*wproto.Error](err)
	switch {
	case ok:
		return e
	case errors.Is(err, context.Canceled):
		return &wproto.Error{Code: protocol.CodeCancelled, Message: err.Error(), NotStarted: true}
	case errors.Is(err, context.DeadlineExceeded):
		return &wproto.Error{Code: protocol.CodeTimeout, Message: err.Error(), NotStarted: true}
	}
	return &wproto.Error{Code: protocol.CodeInternal, Message: err.Error()}
}

// triesNow returns a copy of the tries so far.
func (c *card) triesNow() []try {
	c.mu.Lock()
	defer c.mu.Unlock()
	tries := make([]try, len(c.tries))
	for i, y := range c.tries {
		tries[i] = *y
	}
	return tries
}

// awaitStop waits until no try of the job is running.
func (c *card) awaitStop() {
	for _, y := range c.triesNow() {
		if y.job != nil {
			<-y.job.Done()
			<-y.job.Stopped()
		}
	}
}

// unheard reports whether OnDone has yet to be called for a try.
func (c *card) unheard() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.ContainsFunc(c.tries, func(y *try) bool { return y.outcomes == 0 })
}
