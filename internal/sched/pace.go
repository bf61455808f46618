package sched

import (
	"strings"
	"time"
)

const (
	// crowdedTime is the most CPU time that a quick job can cost while many more workers than CPUs are awake.
	crowdedTime = 16 * wakeTime
	// The bounds on how many doubtful measurements come before a trial.
	soonestTrial, latestTrial = 64, 16 << 10
)

// pace is how long one method's jobs keep a worker.
type pace struct {
	time    time.Duration
	suspect bool // a job has overrun since the last measurement
	doubts  int  // doubtful measurements since the last trial
	trial   int  // how many of them bring the next
}

// paceOf takes a method that it has not seen to be slow.
func (s *Scheduler) paceOf(method string) *pace {
	const longestName, mostMethods = 64, 1024
	name := method[:min(len(method), longestName)]
	p := s.paces[name]
	if p != nil {
		return p
	}
	if len(s.paces) == mostMethods {
		clear(s.paces)
	}
	p = &pace{time: horizon, trial: soonestTrial}
	s.paces[strings.Clone(name)] = p
	return p
}

// measure takes the time of one job. That can only be too long, by a wake-up or a wait for a CPU, so the pace falls fast
// and rises slowly.
//
// With more busy workers than CPUs and replies that come fast, it is doubtful: quick jobs that wait for a CPU look just
// like slow ones that sleep. So now and then the jobs are taken to be quick, until a recall or a sure measurement shows
// otherwise. Each such trial doubles the gap before the next.
func (s *Scheduler) measure(p *pace, took time.Duration) {
	sameRead := s.now == s.repliedAt // its answers are one piece of evidence
	s.replyGap += (min(s.now-s.repliedAt, horizon) - s.replyGap) / 32
	s.repliedAt, p.suspect = s.now, false
	doubtful := !s.cpuToSpare(0) && s.replyGap*time.Duration(s.cfg.CPUs) < crowdedTime
	if p.time < wakeTime {
		p.trial = max(p.trial-1, soonestTrial)
	} else if doubtful {
		p.doubts++
	}
	took = min(max(took, time.Microsecond), horizon, lateFactor*p.time)
	switch {
	case p.doubts >= p.trial:
		p.time, p.doubts, p.trial = wakeTime/lateFactor, 0, min(2*p.trial, latestTrial)
	case took < p.time:
		p.time = (p.time + took) / 2
	case !sameRead && (!doubtful || p.time >= wakeTime):
		p.time += (took - p.time + 15) / 16
	}
}

// overran follows a job that has kept others waiting far longer than expected. One may be chance, but two with no
// measurement between them show that the method has become slow.
func (p *pace) overran() {
	if p.suspect {
		p.time = horizon
	}
	p.suspect = true
}
