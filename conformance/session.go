package conformance

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

const (
	maxUnread     = 16 << 20 // bytes from one descriptor; no case asks for nearly as many
	maxStderr     = 4 << 10
	maxShown      = 400 // bytes of one line in a result
	maxTranscript = 200 // lines
)

// session is one case being played against one process. A step that settles the verdict does not return.
type session struct {
	ctx    context.Context
	suite  *suite
	result Result
	clause string // the one that a failure would break
	file   string // where the worker's record method writes
	layout layout // takes effect if set before the first step
	proc   *process
	err    error // from starting the process

	welcome   wire.Welcome
	calls     uint64
	asked     []int64 // the ids of the worker's own requests
	optional  string  // the test method that the case uses and a worker may lack, if any
	lineLimit int     // as the handshake set it, or 0
	ended     bool    // the case has seen to the worker's end itself
}

// settled is the panic with which a step ends its case.
type settled struct{}

// check plays one case. The worker must then still answer, say nothing more, and exit cleanly.
func (u *suite) check(ctx context.Context, c Case) (Result, error) {
	dir, err := os.MkdirTemp("", "wproto-conformance-")
	if err != nil {
		return Result{}, err
	}
	defer os.RemoveAll(dir)
	limited, cancel := context.WithTimeout(ctx, u.timeout)
	defer cancel()
	s := &session{ctx: limited, suite: u, result: Result{Case: c, Verdict: Passed}, clause: c.Clauses[0], file: filepath.Join(dir, "record")}
	began := time.Now()
	s.play(c)
	if s.proc != nil {
		s.proc.stop()
		stderr := s.proc.received[2]
		s.result.Stderr = strings.ToValidUTF8(string(stderr[max(len(stderr)-maxStderr, 0):]), "\uFFFD")
	}
	s.result.Elapsed = time.Since(began)
	if s.err != nil {
		return Result{}, s.err
	}
	return s.result, ctx.Err()
}

func (s *session) play(c Case) {
	defer func() {
		if r := recover(); r != nil && r != (settled{}) {
			panic(r)
		}
	}()
	c.play(s)
	if s.ended {
		return
	}
	if s.worker().ends[s.proc.in] >= 0 {
		s.call("subtract", "[3,1]", "2")
		s.closeInput()
	}
	s.silence()
	s.clause = "JOB-8"
	s.exits(0)
}

// worker returns the process, which it starts on first use.
func (s *session) worker() *process {
	if s.proc == nil {
		if s.proc, s.err = start(s.suite.spec, s.layout); s.err != nil {
			panic(settled{})
		}
	}
	return s.proc
}

// restart goes on with a fresh process, in place of the one so far.
func (s *session) restart() {
	s.note("a new process")
	s.worker().stop()
	s.proc, s.welcome = nil, wire.Welcome{}
}

func (s *session) fail(expected, got string) {
	r := &s.result
	r.Verdict, r.Clause, r.Expected, r.Got = Failed, s.clause, shown(expected), shown(got)
	panic(settled{})
}

// failUnder fails the case for a clause that holds in every case.
func (s *session) failUnder(clause, expected, got string) {
	s.clause = clause
	s.fail(expected, got)
}

// moot skips a case that cannot apply to this worker.
func (s *session) moot(reason string) {
	s.result.Verdict, s.result.Reason, s.result.moot = Skipped, reason, true
	panic(settled{})
}

// uses makes the case moot if the worker turns out to lack that test method.
func (s *session) uses(method string) { s.optional = method }

func (s *session) note(format string, args ...any) {
	s.result.Transcript = append(s.result.Transcript, shown(fmt.Sprintf(format, args...)))
	s.result.Transcript = s.result.Transcript[max(len(s.result.Transcript)-maxTranscript, 0):]
}

// shown makes text short, and safe for a terminal.
func shown(text string) string {
	if len(text) > maxShown {
		text = fmt.Sprintf("%s… (%d bytes)", strings.ToValidUTF8(text[:maxShown], "\uFFFD"), len(text))
	}
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsGraphic(r) }) {
		return strconv.Quote(text)
	}
	return text
}

// await returns once done is true, and fails the case if the worker exits or the time runs out first.
func (s *session) await(expected string, done func() bool) {
	for p := s.worker(); !done(); p.pump() {
		switch {
		case p.exit != nil:
			s.fail(expected, "the worker "+p.exit.String())
		case s.ctx.Err() != nil:
			s.fail(expected, fmt.Sprintf("nothing within the case's %s", s.suite.timeout))
		case max(len(p.received[1]), len(p.received[2]), len(p.received[protocol.FDOut])) > maxUnread:
			s.fail(expected, "a flood of output")
		}
	}
}

// pause gives a faulty worker time to show its fault. A correct worker passes however long it takes.
func (s *session) pause(d time.Duration) {
	end := time.Now().Add(d)
	s.await("the worker to go on waiting", func() bool { return time.Now().After(end) })
}

// silence waits for the worker to exit, and fails the case if a message comes first.
func (s *session) silence() {
	p := s.worker()
	clause := s.clause
	s.await("the worker to exit", func() bool {
		s.clause = clause
		if m := s.poll(); m != nil {
			s.fail("no more messages", m.line)
		}
		if p.ends[p.in] < 0 {
			s.clause = "JOB-8"
		}
		return p.exit != nil
	})
	if s.clause = clause; frame.IsMessage(p.received[p.out]) {
		s.failUnder("FRAME-1", "a whole message that ends in LF", string(p.received[p.out]))
	}
}

// exits expects no more messages, and then that exit status.
func (s *session) exits(status int) {
	s.silence()
	s.ended = true
	exit := s.proc.exit
	s.note("the worker %s", exit)
	if exit.Signal != 0 || exit.Code != status {
		s.fail(fmt.Sprintf("exit status %d", status), "the worker "+exit.String())
	}
}

// recorded returns the lines that the worker has appended to the case's file.
func (s *session) recorded() []string {
	text, _ := os.ReadFile(s.file) // absent until the first line
	return strings.Fields(string(text))
}

func (s *session) awaitRecords(n int) {
	s.await(fmt.Sprintf("%d of the record jobs to start", n), func() bool { return len(s.recorded()) >= n })
}

func (s *session) expectRecords(want string) {
	if got := strings.Join(s.recorded(), " "); got != want {
		s.fail(fmt.Sprintf("the record file to hold %q", want), strconv.Quote(got))
	}
}
