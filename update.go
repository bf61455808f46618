package wproto

import "github.com/wproto/wproto/protocol"

type (
	// Update is something that a job sends before its outcome. Its Kind says which other field is set.
	Update = protocol.Update
	// UpdateKind is the kind of an [Update].
	UpdateKind = protocol.UpdateKind
	// Progress is how far a job has come.
	Progress = protocol.Progress
	// Record is a log record from a job.
	Record = protocol.Record
)

// The kinds of update, each with the field that it sets.
const (
	ItemUpdate     = protocol.ItemUpdate     // Item; only with Request.Stream
	ProgressUpdate = protocol.ProgressUpdate // Progress
	LogUpdate      = protocol.LogUpdate      // Record; only with Request.Logs
	StartUpdate    = protocol.StartUpdate    // PID; only with Request.Watch, and again if the job moves to another worker
	StdoutUpdate   = protocol.StdoutUpdate   // Data; only with OutputLive
	StderrUpdate   = protocol.StderrUpdate   // Data; likewise
)

// OutputMode says what becomes of what a job prints. With any but OutputLogged the job runs alone on its worker.
type OutputMode uint8

// The output modes.
const (
	OutputLogged   OutputMode = iota // it is the worker's, and goes to the pool's logger
	OutputLive                       // it comes as updates
	OutputCaptured                   // it is kept for [Job.Output]
)
