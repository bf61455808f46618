package spawner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// program is what it takes to start one more worker.
type program struct {
	spec proc.Spec
	args protocol.Payload
}

func newProgram(cfg Config) (*program, error) {
	if len(cfg.Command) == 0 {
		return nil, errors.New("no worker command is set")
	}
	args, err := protocol.Encode(cfg.Args)
	if err != nil {
		return nil, fmt.Errorf("start-up arguments have no JSON form: %w", err)
	}
	spec, err := resolve(cfg.Command, cfg.Dir, cfg.Env)
	return &program{spec, args}, err
}

// resolve finds the program as a shell would after changing to dir.
func resolve(argv []string, dir string, env []string) (proc.Spec, error) {
	dir, err := filepath.Abs(dir)
	if err == nil {
		_, err = os.Stat(dir + "/.")
	}
	if err != nil {
		return proc.Spec{}, fmt.Errorf("working directory: %w", err)
	}
	path := argv[0]
	if strings.Contains(path, "/") && !filepath.IsAbs(path) {
		path = filepath.Join(dir, path)
	}
	if path, err = exec.LookPath(path); err != nil {
		return proc.Spec{}, err
	}
	cmd := exec.Cmd{Dir: dir}
	cmd.Env = append(cmd.Environ(), env...)
	return proc.Spec{Path: path, Args: argv, Dir: dir, Env: cmd.Environ()}, nil // the last of a name wins
}

func (p *program) launcher(s *scheduler) launcher {
	return func(ctx context.Context) (executor, error) { return startWorker(ctx, p, &s.cfg, s.notes) }
}
