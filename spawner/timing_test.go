package spawner

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/sched"
	"github.com/wproto/wproto/internal/wire"
)

const (
	second = time.Second

	patience                     = time.Millisecond // of a quick job that was sent ahead, while another worker is free
	mostReturns                  = 100
	firstBackoff, longestBackoff = 50 * time.Millisecond, 5 * second
	extraIdle                    = 5 * second
)

func pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// ladder is what a worker that ignores a cancel is told.
func ladder(cancel, term time.Duration) []told {
	return []told{{"cancel", cancel}, {"SIGTERM", term}, {"SIGKILL", term + 2*second}}
}

// sendAhead returns a running job and one that was sent to the same worker behind it.
func (r *rig) sendAhead(opts ...wproto.Option) (running, ahead *wproto.Job, f *fake) {
	for range 10 { // so that the method is known to be quick
		_, f = r.start(r.t.Context())
		f.end(0)()
	}
	running, _ = r.start(r.t.Context())
	ahead, _ = r.start(r.t.Context(), opts...)
	r.settled(func() { require.Len(r.t, f.tickets, 1) })
	return running, ahead, f
}

func TestTheLaddersStepsAreOneGraceApart(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		job, f := r.start(t.Context())
		job.Cancel()
		pass(second)
		job.Cancel()
		pass(time.Minute)
		assert.Equal(t, ladder(0, 2*second), f.told())
		assert.Equal(t, wproto.Cancelled, job.Status())
	})
}

func TestSignalsFollowThirtySecondsAfterAContextEnds(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		ctx, cancel := context.WithCancel(t.Context())
		_, f := r.start(ctx)
		cancel()
		pass(time.Minute)
		assert.Equal(t, ladder(0, 30*second), f.told())
	})
}

// CTL-1
func TestTheRunClockStartsWhenAJobSentAheadDoes(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		_, job, f := r.sendAhead(wproto.WithTimeout(second))
		pass(patience / 2)
		f.end(0)()
		pass(second - 1)
		assert.Equal(t, wproto.Running, job.Status())
		pass(1)
		assert.Equal(t, wproto.TimedOut, job.Status())
		pass(time.Minute)
		assert.Equal(t, ladder(patience/2+second, patience/2+3*second), f.told())
	})
}

func TestTheQueueLimitHoldsForAJobThatWasTakenBack(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		_, job, f := r.sendAhead(wproto.WithQueueTimeout(second))
		pass(second - 1)
		assert.Equal(t, wproto.Pending, job.Status())
		pass(1)
		assert.Equal(t, wproto.TimedOut, job.Status())
		assert.Empty(t, f.told())
	})
}

func TestDrainTakesBackAJobThatWasSentAhead(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		running, ahead, f := r.sendAhead()
		r.Drain()
		assert.Equal(t, wproto.Rejected, ahead.Status())
		f.end(0)()
		assert.Equal(t, wproto.Completed, running.Status())
		r.settled(func() { assert.Empty(t, f.running) })
	})
}

func TestATimeoutWaitsWithinABoundForWhatHasComeToBeRead(t *testing.T) {
	simulate(t, Config{Timeout: second}, 1, func(t *testing.T, r *rig) {
		job, f := r.start(t.Context())
		r.settled(func() { f.hasWritten = true })
		pass(second + sched.ReadTime/2)
		f.end(0)()
		assert.Equal(t, wproto.Completed, job.Status())

		job, _ = r.start(t.Context())
		pass(second + sched.ReadTime)
		assert.Equal(t, wproto.TimedOut, job.Status())
	})
}

func TestAJobThatKeepsLosingItsSlotIsRejected(t *testing.T) {
	simulate(t, Config{}, 2, func(t *testing.T, r *rig) {
		f := r.workers[0]
		r.settled(func() { f.stuck = true })
		job, _ := r.start(t.Context())
		for range mostReturns + 1 {
			require.Equal(t, wproto.Running, job.Status())
			other, _ := r.start(t.Context())
			other.Cancel()
			f.replies <- wire.Answer{}
			f.replies <- wire.Answer{}
			synctest.Wait()
		}
		assert.Equal(t, wproto.Rejected, job.Status())
	})
}

func TestASlowJobGetsOneWarningAtThirtySeconds(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		_, f := r.start(t.Context())
		pass(20 * second)
		f.end(0)()
		r.start(t.Context())
		pass(30*second - 1)
		assert.Empty(t, r.log.Find("[warn]"))
		pass(1)
		assert.Len(t, r.log.Find("[warn]"), 1)
		pass(time.Hour)
		assert.Len(t, r.log.Find("[warn]"), 1)
	})
}

func TestAJobSentAheadIsTakenBackWhenPatienceRunsOut(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		_, job, f := r.sendAhead()
		require.NoError(t, r.Resize(2))
		pass(patience - 1)
		r.settled(func() { assert.Len(t, f.tickets, 1) })
		pass(1)
		assert.Equal(t, wproto.Running, job.Status())
		assert.NotSame(t, f, r.workerOf(job))
	})
}

// CTL-2
func TestNoSignalIsSentOnceALaterTicketIsTaken(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		job, next, f := r.sendAhead()
		reply := f.end(0)
		job.Cancel()
		pass(3 * second)
		reply()
		pass(time.Minute)
		assert.Equal(t, []told{{"cancel", 0}}, f.told())
		assert.Equal(t, wproto.Completed, job.Status())
		assert.Equal(t, wproto.Running, next.Status())
	})
}

// CTL-2
func TestAKillWaitsForOtherJobsWithinABound(t *testing.T) {
	for otherTakes, term := range map[time.Duration]time.Duration{10 * second: 10 * second, time.Hour: 32 * second} {
		simulate(t, Config{}, 2, func(t *testing.T, r *rig) {
			job, f := r.start(t.Context())
			r.start(t.Context())
			job.Cancel()
			if pass(otherTakes); otherTakes == term {
				f.end(1)()
			}
			pass(time.Minute)
			assert.Equal(t, ladder(0, term), f.told())
		})
	}
}

func TestFailedStartsBackOffToACapAndThePoolRecovers(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		_, f := r.start(t.Context())
		r.settled(func() { r.failing = true })
		f.die()
		pass(5 * time.Minute)
		_, err := wproto.Submit(t.Context(), r, "work", nil)
		require.ErrorContains(t, err, "no database")
		r.settled(func() {
			r.failing = false
			limit, capped := firstBackoff, map[time.Duration]bool{}
			for i := 2; i < len(r.launches); i++ {
				gap := r.launches[i] - r.launches[i-1]
				assert.True(t, limit/2 <= gap && gap <= limit, "start %d came after %v; the limit is %v", i, gap, limit)
				if limit == longestBackoff {
					capped[gap] = true
				}
				limit = min(2*limit, longestBackoff)
			}
			assert.Greater(t, len(capped), 10, "delays are jittered")
		})
		pass(longestBackoff + 1)
		job, _ := r.start(t.Context())
		assert.Equal(t, wproto.Running, job.Status())
	})
}

func TestWorkersOfOneAgeRetireAtDifferentTimesAfterTheirReplacementsStart(t *testing.T) {
	cfg := Config{Workers: 8}
	cfg.Recycle.Age = time.Hour
	simulate(t, cfg, 1, func(t *testing.T, r *rig) {
		pass(time.Hour + time.Minute)
		r.settled(func() {
			require.Len(t, r.workers, 16)
			times := map[time.Duration]bool{}
			for _, f := range r.workers[:8] {
				require.NotEmpty(t, f.steps)
				times[f.steps[0].at] = true
				assert.Greater(t, f.steps[0].at, 30*time.Minute)
			}
			assert.Greater(t, len(times), 4)
		})
	})
}

func TestJobLimitsAreJitteredAndTheReplacementIsWarmedFirst(t *testing.T) {
	var cfg Config
	cfg.Recycle.Jobs = 100
	simulate(t, cfg, 1, func(t *testing.T, r *rig) {
		served := map[*fake]int{}
		for len(served) <= 12 {
			_, f := r.start(t.Context())
			require.NotNil(t, f, "a job waited for a worker to start")
			served[f]++
			f.end(0)()
			pass(time.Millisecond)
		}
		limits := map[int]bool{}
		for _, n := range served {
			limits[n] = true
			assert.LessOrEqual(t, n, 100)
		}
		assert.Greater(t, len(limits), 2, "the newest worker's count, and several limits")
	})
}

func TestAnIdleWorkerStopsOnTime(t *testing.T) {
	simulate(t, Config{IdleTimeout: time.Minute}, 1, func(t *testing.T, r *rig) {
		_, f := r.start(t.Context())
		pass(2 * time.Minute)
		f.end(0)()
		pass(time.Minute + second)
		assert.Equal(t, []told{{"close", 3 * time.Minute}}, f.told())
	})
}

func TestAPoolRecoversWhenAStartFailsAfterItsLastWorkerHasGoneIdle(t *testing.T) {
	simulate(t, Config{IdleTimeout: 10 * time.Minute, Recycle: Recycle{Age: time.Minute}}, 1, func(t *testing.T, r *rig) {
		r.settled(func() { r.failing, r.startTakes = true, 2*time.Minute })
		pass(time.Hour)
		r.settled(func() { r.failing, r.startTakes = false, 0 })
		pass(3 * time.Minute)
		job, _ := r.start(t.Context())
		pass(second)
		assert.Equal(t, wproto.Running, job.Status())
	})
}

func TestAJobThatIsTakenFromARetiredWorkerMovesAtOnce(t *testing.T) {
	simulate(t, Config{}, 1, func(t *testing.T, r *rig) {
		_, job, _ := r.sendAhead()
		require.NoError(t, r.Resize(2))
		require.NoError(t, r.replaceAll(t.Context(), r.launch))
		synctest.Wait()
		assert.Equal(t, wproto.Running, job.Status())
	})
}

func TestAnIdlePoolHasNoTimerLeft(t *testing.T) {
	simulate(t, Config{Timeout: time.Minute, QueueTimeout: time.Minute}, 1, func(t *testing.T, r *rig) {
		_, _, f := r.sendAhead()
		f.end(0)()
		f.end(0)()
		lastEvent := func() time.Time {
			r.Pool.mu.Lock()
			defer r.Pool.mu.Unlock()
			return r.now
		}
		pass(time.Minute + second)
		before := lastEvent()
		pass(24 * time.Hour)
		assert.Equal(t, before, lastEvent())
	})
}

func TestARetryWaitsForATimedOutAttemptToEnd(t *testing.T) {
	simulate(t, Config{Workers: 2, Timeout: second}, 1, func(t *testing.T, r *rig) {
		_, err := wproto.Submit(t.Context(), wproto.Retry(r, wproto.RetryPolicy{Attempts: 2, Backoff: time.Millisecond}), "work", nil)
		require.NoError(t, err)
		sent := func() (n uint64) {
			r.settled(func() {
				for _, f := range r.workers {
					n += f.lastID
				}
			})
			return n
		}
		pass(5*second - 1) // SIGKILL is next
		assert.EqualValues(t, 1, sent())
		pass(second / 2)
		assert.EqualValues(t, 2, sent())
	})
}
