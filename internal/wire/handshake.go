package wire

import "github.com/wproto/wproto/protocol"

// Hello is the params of rpc.initialize.
type Hello struct {
	Protocol     int              `json:"protocol"`
	Limits       protocol.Limits  `json:"limits,omitzero"`
	Capabilities []string         `json:"capabilities,omitempty"`
	Inodes       map[int]string   `json:"inodes,omitempty"` // by descriptor, in decimal
	LogLevel     string           `json:"log_level,omitempty"`
	Args         protocol.Payload `json:"args,omitzero"`
}

// Welcome is the result of rpc.initialize.
type Welcome struct {
	Protocol     int               `json:"protocol"`
	PID          int               `json:"pid,omitempty"`
	Concurrency  int               `json:"concurrency,omitempty"`
	Limits       protocol.Limits   `json:"limits,omitzero"`
	Capabilities []string          `json:"capabilities,omitempty"`
	Methods      []protocol.Method `json:"methods,omitempty"`
}

// Control is the params of a control message about one job.
type Control struct {
	ID      ID     `json:"id"`
	Bytes   int    `json:"bytes,omitempty"`   // of rpc.credit
	PID     int    `json:"pid,omitempty"`     // of rpc.started
	Signal  string `json:"signal,omitempty"`  // of rpc.signal
	Workers int    `json:"workers,omitempty"` // of rpc.resize
}
