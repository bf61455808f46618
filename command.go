package wproto

import (
	"io"

	"github.com/wproto/wproto/protocol"
)

// RunCommand is the method of a job that runs a [Command], its params, in one of a pool's slots.
//
// Exit status 0 completes the job, another fails it with Error.ExitCode, and a signal crashes it. A command that cannot
// be started is rejected, with ExitCode 127 or 126 as from a shell. Stopping one begins with SIGTERM.
const RunCommand = protocol.MethodRun

// Command is a program to run. No shell is involved.
type Command struct {
	Args     []string `json:"args"`                // the program and its arguments
	Dir      string   `json:"dir,omitempty"`       // relative to the pool's
	Env      []string `json:"env,omitempty"`       // NAME=value entries, added to the pool's environment
	ClearEnv bool     `json:"clear_env,omitempty"` // Env is the whole environment
	Stdin    []byte   `json:"stdin,omitempty"`     // its input, which then ends unless [WithStdin] gives more
	Terminal *Size    `json:"terminal,omitempty"`  // runs it on a terminal, which makes all its output stdout
}

// Size is the size of a terminal, in characters.
type Size struct {
	Rows uint16 `json:"rows"`
	Cols uint16 `json:"cols"`
}

// Input is what reaches a command while it runs. It cannot cross a wire, so only a local pool takes it.
type Input struct {
	Stdin  io.Reader   // as for [WithStdin]; the caller closes it
	Resize <-chan Size // as for [WithResize]
}

func (s *settings) input() *Input {
	if s.Input == nil {
		s.Input = &Input{}
	}
	return s.Input
}

// WithStdin feeds a command from r, after Command.Stdin. An *os.File that is no terminal is handed to the command
// itself where possible. A Read that is under way when the command ends is not waited for, and a retry gets
// only what is left.
func WithStdin(r io.Reader) Option { return func(s *settings) { s.input().Stdin = r } }

// WithResize has a command's terminal take each size that comes.
func WithResize(sizes <-chan Size) Option { return func(s *settings) { s.input().Resize = sizes } }
