package spawner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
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
	spec, err := resolve(cfg.Command, cfg.Dir, append(tuning(), cfg.Env...))
	if err != nil {
		return nil, err
	}
	return &program{pin(spec), args}, nil
}

// tuning returns what a worker's environment has unless the user says otherwise. PHP maps fresh memory for each large
// string, and on small pages the faults cost more than the rest of a large job. It reads this only as it starts, so
// its SDK cannot ask.
func tuning() []string {
	const hugePages = "USE_ZEND_ALLOC_HUGE_PAGES"
	if _, chosen := os.LookupEnv(hugePages); chosen || !proc.OnlyTransparentHugePages() {
		return nil
	}
	return []string{hugePages + "=1"}
}

// pin follows the symbolic links in spec's paths now, so that a replacement runs the same code as its siblings after a
// deploy has moved a link. A link to a program keeps its name, which the program may go by.
func pin(spec proc.Spec) proc.Spec {
	given := spec.Dir
	spec.Dir, spec.Path, spec.Args = followed(given), followed(spec.Path), slices.Clone(spec.Args)
	for i, arg := range spec.Args {
		path := arg
		if !filepath.IsAbs(arg) {
			path = spec.Dir + "/" + arg
		}
		info, err := os.Stat(path)
		if err != nil || arg == "" || strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/") {
			continue
		}
		pinned := followed(path)
		if !info.IsDir() && info.Mode()&0o111 != 0 {
			pinned = filepath.Join(followed(filepath.Dir(path)), filepath.Base(path))
		}
		if pinned != filepath.Clean(path) && (info.Mode().IsRegular() || strings.Contains(arg, "/")) {
			spec.Args[i] = pinned
		}
	}
	if spec.Dir != given {
		spec.Env = append(slices.DeleteFunc(spec.Env, func(e string) bool { return strings.HasPrefix(e, "PWD=") }), "PWD="+spec.Dir)
	}
	return spec
}

func followed(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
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
