// Package protocol holds wproto's codes, limits and payloads, as docs/spec.md defines them. Programs that only
// run jobs or write handlers do not need it.
package protocol

// Version is the protocol version that this package speaks.
const Version = 1

// The control messages.
const (
	MethodInitialize = "rpc.initialize"
	MethodCancel     = "rpc.cancel"
	MethodItem       = "rpc.item"
	MethodCredit     = "rpc.credit"
	MethodProgress   = "rpc.progress"
	MethodLog        = "rpc.log"
	MethodOutput     = "rpc.output"
	MethodStarted    = "rpc.started"
	MethodStored     = "rpc.stored"
	MethodSignal     = "rpc.signal"
	MethodResize     = "rpc.resize"
	MethodRun        = "rpc.run" // a job, despite its name
)

// The capabilities. The specification has a section for each.
const (
	CapPipes    = "pipes"
	CapTickets  = "tickets"
	CapCancel   = "cancel"
	CapItems    = "items"
	CapProgress = "progress"
	CapLog      = "log"
	CapOutput   = "output"
	CapBlobs    = "blobs"
	CapBulk     = "bulk"
	CapPool     = "pool"
	CapNested   = "nested"
	CapStarted  = "started"
	CapStored   = "stored"
)

// The descriptors that a host offers beside stdio, named from the worker's side.
const (
	FDTickets = 3
	FDIn      = 4
	FDOut     = 5
	FDBulk    = 6
)

// The error codes. The specification says, for each, whether the handler may have run.
const (
	CodeParse          = -32700
	CodeInvalidRequest = -32600
	CodeMethodNotFound = -32601
	CodeInvalidParams  = -32602
	CodeInternal       = -32603

	CodeHandler        = -32000
	CodeNotStarted     = -32040
	CodeStartup        = -32041
	CodeVersion        = -32042
	CodeResultTooLarge = -32043
	CodeUnencodable    = -32044
	CodeUnreadable     = -32045

	CodeCrashed     = -32050
	CodeTimeout     = -32051
	CodeCancelled   = -32052
	CodeQueueFull   = -32053
	CodeClosed      = -32054
	CodeTooLarge    = -32055
	CodeNoWorker    = -32056
	CodeUnavailable = -32057
)

// The exit statuses of a worker that did not stop cleanly.
const (
	ExitFatal    = 70
	ExitProtocol = 76
	ExitStartup  = 78
)
