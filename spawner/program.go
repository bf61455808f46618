package spawner

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/protocol"
)

// program is what it takes to start one more worker.
type program struct {
	command, env []string
	dir          string
	args         protocol.Payload

	mu      sync.Mutex
	pinned  proc.Spec
	release []string // the paths in pinned that were reached through a link
}

func newProgram(cfg Config) (*program, error) {
	if len(cfg.Command) == 0 {
		return nil, errors.New("no worker command is set")
	}
	args, err := protocol.Encode(cfg.Args)
	if err != nil {
		return nil, fmt.Errorf("start-up arguments have no JSON form: %w", err)
	}
	p := &program{command: cfg.Command, env: append(phpTuning(cfg.Command), cfg.Env...), dir: cfg.Dir, args: args}
	_, err = p.spec()
	return p, err
}

// spec returns what to start. It pins the release at first, and again if that has been removed.
func (p *program) spec() (proc.Spec, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pinned.Path == "" || slices.ContainsFunc(p.release, isMissing) {
		spec, err := resolve(p.command, p.dir, p.env)
		if err != nil {
			return spec, err
		}
		p.pinned, p.release = pin(spec)
	}
	return p.pinned, nil
}

func isMissing(path string) bool {
	_, err := os.Stat(path)
	return err != nil
}

// namesPHP matches an argument that is PHP itself, or a script for it.
var namesPHP = regexp.MustCompile(`(^|/)php[\d.]*$|\.(php|phar)$`)

// phpTuning returns what a PHP worker's environment has unless the user says otherwise. PHP maps fresh memory for each large
// string, and on small pages the faults cost more than the rest of a large job. It reads this only as it starts, so
// its SDK cannot ask.
func phpTuning(command []string) []string {
	const hugePages = "USE_ZEND_ALLOC_HUGE_PAGES"
	if _, chosen := os.LookupEnv(hugePages); chosen || !slices.ContainsFunc(command, namesPHP.MatchString) || !proc.OnlyTransparentHugePages() {
		return nil
	}
	return []string{hugePages + "=1"}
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
		path = dir + "/" + path // Join would take a .. for the parent of a link, and not of its target
	}
	path, err = exec.LookPath(path)
	if err != nil {
		return proc.Spec{}, err
	}
	cmd := exec.Cmd{Dir: dir}
	cmd.Env = append(cmd.Environ(), env...)
	return proc.Spec{Path: path, Args: argv, Dir: dir, Env: cmd.Environ()}, nil // the last of a name wins
}
