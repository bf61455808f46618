package testkit

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
)

// Log is a logger that keeps each record as one string: the level, the message, and then name=value pairs, unquoted.
// It records what is given to its Log method, or to the methods named after levels.
type Log struct {
	hclog.Logger

	level   hclog.Level
	mu      sync.Mutex
	records []string
	grown   chan struct{} // closed and replaced at each record
}

// NewLog returns a Log that keeps records of that level and above.
func NewLog(level hclog.Level) *Log {
	l := &Log{level: level, grown: make(chan struct{})}
	logger := hclog.NewInterceptLogger(&hclog.LoggerOptions{Level: level, Exclude: func(hclog.Level, string, ...any) bool { return true }})
	logger.RegisterSink(l)
	l.Logger = logger
	return l
}

// Accept implements hclog.SinkAdapter.
func (l *Log) Accept(_ string, level hclog.Level, msg string, args ...any) {
	if level < l.level {
		return
	}
	record := fmt.Sprintf("[%v] %s", level, msg)
	for pair := range slices.Chunk(args, 2) {
		record += fmt.Sprintf(" %v=%v", pair[0], pair[len(pair)-1])
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.records = append(l.records, record)
	close(l.grown)
	l.grown = make(chan struct{})
}

// Find returns the records so far that contain text, in order.
func (l *Log) Find(text string) []string {
	found, _ := l.find(text)
	return found
}

func (l *Log) find(text string) (found []string, grown <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, record := range l.records {
		if strings.Contains(record, text) {
			found = append(found, record)
		}
	}
	return found, l.grown
}

// Await returns the first record that contains text, once there is one.
func (l *Log) Await(t testing.TB, text string) string {
	t.Helper()
	return l.AwaitN(t, text, 1)[0]
}

// AwaitN returns the records that contain text, once there are at least n.
func (l *Log) AwaitN(t testing.TB, text string, n int) []string {
	t.Helper()
	limit := time.After(Patience)
	for {
		found, grown := l.find(text)
		if len(found) >= n {
			return found
		}
		select {
		case <-grown:
		case <-limit:
			t.Fatalf("%d of %d records contain %q; the log has:\n%.4000s", len(found), n, text, strings.Join(l.Find(""), "\n"))
		}
	}
}
