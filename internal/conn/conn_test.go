package conn_test

import (
	"bytes"
	"context"
	"io"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/conn"
	"github.com/wproto/wproto/internal/runner"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// pair is a host and a worker that are joined in memory. The host is a Runner.
type pair struct {
	*conn.Conn
	toHost io.WriteCloser // the worker's end
	nested wproto.Runner

	mu     sync.Mutex
	jobs   map[uint64]*hostJob
	output []string
	killed bool
}

type hostJob struct {
	runner.Driver
	pair *pair
	id   uint64
}

func (j *hostJob) Cancel() {
	j.pair.Cancel(j.id)
	j.pair.Flush()
}

func (*hostJob) Assist()                     {}
func (*hostJob) Signal(syscall.Signal) error { return wproto.ErrShared }

// dribble returns a few bytes at a time.
type dribble struct{ io.Reader }

func (d dribble) Read(p []byte) (int, error) { return d.Reader.Read(p[:min(len(p), 1+len(p)%977)]) }

func connect(t *testing.T, limits protocol.Limits, handle func(*conn.Incoming) (any, error), test func(*testing.T, *pair)) {
	synctest.Test(t, func(t *testing.T) {
		workerIn, hostOut := io.Pipe()
		hostIn, workerOut := io.Pipe()
		worker := conn.NewWorker(conn.Streams{In: dribble{workerIn}, Out: workerOut}, protocol.Limits{}.OrDefault(), conn.Service{
			Start: func(protocol.Payload) (wire.Welcome, error) { return wire.Welcome{}, nil },
			Handle: func(x *conn.Incoming) {
				result, err := handle(x)
				if err != nil {
					x.Reply(wproto.Outcome{Error: wire.AsError(err, protocol.CodeCancelled)})
					return
				}
				encoded, _ := protocol.Encode(result)
				x.Reply(wproto.Outcome{Result: encoded})
			},
		})
		go func() {
			assert.NoError(t, worker.Serve())
			workerOut.Close()
		}()

		p := &pair{toHost: workerOut, jobs: map[uint64]*hostJob{}}
		p.Conn = conn.NewHost(conn.Streams{In: dribble{hostIn}, Out: hostOut}, limits.OrDefault(), conn.Host{
			Replies: p.finish, Log: func(*conn.Labels, *wproto.Record) {}, Stalled: func(uint64) {}, Grace: time.Second,
			Output: func(line []byte) { p.output = append(p.output, string(line)) },
			Kill:   func() { p.killed = true; hostIn.Close() },
			Nested: func(_ uint64, req wproto.Request) (*wproto.Job, error) { return p.nested.Submit(t.Context(), req) },
		})
		offer := []string{protocol.CapCancel, protocol.CapItems, protocol.CapBlobs, protocol.CapNested, protocol.CapPipes}
		welcome, err := p.Greet(wire.Hello{Capabilities: offer}, func(read func() bool) { read() })
		require.NoError(t, err)
		require.Equal(t, offer[:4], welcome.Capabilities)
		go func() {
			for p.ReadOnce() {
			}
		}()
		test(t, p)
		worker.Stop()
		p.CloseOutput()
		p.Flush()
	})
}

func (p *pair) Submit(ctx context.Context, req wproto.Request) (*wproto.Job, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	j := &hostJob{pair: p, id: conn.GreetingID + 1 + uint64(len(p.jobs))}
	p.jobs[j.id] = j
	j.Init(j.id, time.Now(), j)
	p.Send(j.id, &req, &j.Driver)
	p.Flush()
	context.AfterFunc(ctx, j.Cancel)
	return j.Job(), nil
}

func (p *pair) finish(replies []wire.Answer) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, r := range replies {
		p.jobs[r.ID].Finish(r.Outcome, time.Now())
	}
}

func echo(x *conn.Incoming) (any, error) { return x.Request.Params, nil }

func untilCancelled(x *conn.Incoming) (any, error) {
	<-x.Done()
	return nil, x.Err()
}

func TestCallersShareAConnectionWhateverTheirSizes(t *testing.T) {
	type value struct {
		Text  string
		Blobs [][]byte
	}
	connect(t, protocol.Limits{}, echo, func(t *testing.T, p *pair) {
		var callers sync.WaitGroup
		for _, size := range []int{0, 1, 32<<10 - 1, 32 << 10, 300 << 10} {
			callers.Go(func() {
				sent := value{strings.Repeat("\n", size), [][]byte{{1}, bytes.Repeat([]byte("\n"), size), {2}}}
				got, err := wproto.Call[value](t.Context(), p, "echo", sent)
				assert.NoError(t, err)
				assert.Equal(t, sent, got)
			})
		}
		callers.Wait()
	})
}

func TestACancelReachesTheHandler(t *testing.T) {
	connect(t, protocol.Limits{}, untilCancelled, func(t *testing.T, p *pair) {
		job, _ := wproto.Submit(t.Context(), p, "wait", nil)
		synctest.Wait()
		job.Cancel()
		_, err := wproto.Result[any](t.Context(), job)
		assert.ErrorIs(t, err, wproto.ErrCancelled)
	})
}

func TestItemsWaitForCredit(t *testing.T) {
	const size, total = 1 << 10, 2000
	item, _ := protocol.Encode(strings.Repeat("x", size))
	sent := 0
	stream := func(x *conn.Incoming) (_ any, err error) {
		for ; sent < total && err == nil; sent++ {
			err = x.Push(wproto.Update{Kind: wproto.ItemUpdate, Item: item})
		}
		return nil, err
	}
	connect(t, protocol.Limits{}, stream, func(t *testing.T, p *pair) {
		job, _ := p.Submit(t.Context(), wproto.Request{Method: "stream", Stream: true})
		synctest.Wait()
		assert.True(t, p.Stalled(conn.GreetingID+1))
		assert.InEpsilon(t, wire.CreditWindow/size, sent, 0.1)
		got := 0
		for range job.Updates(t.Context()) {
			got++
		}
		assert.Equal(t, total, got)
	})
}

func TestAWorkersOwnJobsRunOnTheHostAndEndWithTheirParent(t *testing.T) {
	nest := func(x *conn.Incoming) (any, error) {
		return wproto.Call[[]int](x, x, x.Request.Method, x.Request.Params)
	}
	connect(t, protocol.Limits{}, nest, func(t *testing.T, p *pair) {
		stopped := false
		p.nested = wproto.RunnerFunc(func(ctx context.Context, req wproto.Request) (any, error) {
			if req.Method == "wait" {
				<-ctx.Done()
				stopped = true
			}
			return req.Params, ctx.Err()
		})
		got, err := wproto.Call[[]int](t.Context(), p, "echo", []int{7})
		require.NoError(t, err)
		assert.Equal(t, []int{7}, got)

		job, _ := wproto.Submit(t.Context(), p, "wait", nil)
		synctest.Wait()
		job.Cancel()
		synctest.Wait()
		assert.True(t, stopped)
	})
}

func TestABadLineFailsTheRunningJob(t *testing.T) {
	for line, code := range map[string]int{
		`{"jsonrpc":"2.0","id":2,"result":`:                                    protocol.CodeUnreadable,
		`{"jsonrpc":"2.0","id":"other","result":1}`:                            protocol.CodeUnreadable,
		`{"jsonrpc":"2.0","id":2,"result":[[[1]]]}`:                            protocol.CodeResultTooLarge,
		`{"jsonrpc":"2.0","id":2,"result":"` + strings.Repeat("x", 999) + `"}`: protocol.CodeResultTooLarge,
	} {
		connect(t, protocol.Limits{Line: 999, Depth: 2}, untilCancelled, func(t *testing.T, p *pair) {
			job, _ := wproto.Submit(t.Context(), p, "wait", nil)
			synctest.Wait()
			_, _ = io.WriteString(p.toHost, "printed\n"+line+"\n")
			outcome, _ := job.Wait(t.Context())
			assert.Equal(t, code, outcome.Error.Code, line)
			assert.Equal(t, "printed", p.output[0])
		})
	}
}

func TestItemsWithoutCreditHaveTheWorkerKilled(t *testing.T) {
	connect(t, protocol.Limits{}, untilCancelled, func(t *testing.T, p *pair) {
		ctx, cancel := context.WithCancel(t.Context())
		_, _ = wproto.Submit(ctx, p, "wait", nil)
		synctest.Wait()
		_, _ = io.WriteString(p.toHost, `{"jsonrpc":"2.0","method":"rpc.item","params":{"id":2,"value":1}}`+"\n")
		synctest.Wait()
		_, why := p.Ended()
		assert.ErrorContains(t, why, "without credit")
		assert.True(t, p.killed)
		cancel()
		synctest.Wait()
	})
}
