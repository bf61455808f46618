package wproto

// Status is where a job stands.
type Status string

// The statuses before an outcome.
const (
	Pending Status = "pending"
	Running Status = "running"
	Paused  Status = "paused"
)

// The statuses of an outcome.
const (
	Completed Status = "completed" // the worker returned a result
	Failed    Status = "failed"    // the worker answered with an error
	Crashed   Status = "crashed"   // the process died first; the job may have had effects
	TimedOut  Status = "timeout"   // a time limit passed
	Cancelled Status = "cancelled" // the caller stopped it
	Rejected  Status = "rejected"  // it was turned away, and did not run
)

// Outcome is how a job ended: with a Result, or with an Error. The zero Outcome is completed, with a null result.
type Outcome struct {
	Result Payload
	Error  *Error
}

// Status returns [Completed], or the status of the error.
func (o Outcome) Status() Status {
	if o.Error == nil {
		return Completed
	}
	return o.Error.Status()
}

// Err returns the outcome's [*Error], or nil if the job completed.
func (o Outcome) Err() error {
	if o.Error == nil {
		return nil
	}
	return o.Error
}
