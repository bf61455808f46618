package cluster

import "github.com/wproto/wproto/protocol"

// Withdraw cancels the jobs that this Queue waits for and that no consumer has taken, and returns at once. Those that
// have been taken go on.
func (q *Queue) Withdraw() {
	for _, w := range q.waiters() {
		w.stop(unstarted(protocol.CodeCancelled, "job cancelled"), false)
	}
}
