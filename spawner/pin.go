package spawner

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/wproto/wproto/internal/proc"
)

// scriptExtensions mark the argument that holds an interpreter's code.
var scriptExtensions = []string{".php", ".phar", ".py", ".pyz", ".js", ".mjs", ".cjs", ".ts", ".mts", ".rb", ".pl", ".sh", ".jar"}

// pin follows the symbolic links that lead to a worker's code, so that a replacement runs the same release as its siblings
// after a deploy has moved one. That code is the directory, the program, and the programs and the script among the
// arguments. Any other argument, and all after the script, stay as given. It also returns the paths that it has put in.
func pin(given proc.Spec) (spec proc.Spec, release []string) {
	spec = given
	spec.Args = slices.Clone(given.Args)
	replace := func(place *string, path, pinned string) {
		if pinned != filepath.Clean(path) {
			*place, release = pinned, append(release, pinned)
		}
	}
	replace(&spec.Dir, given.Dir, followed(given.Dir))
	if spec.Dir != given.Dir {
		spec.Env = append(slices.DeleteFunc(spec.Env, func(e string) bool { return strings.HasPrefix(e, "PWD=") }), "PWD="+spec.Dir)
	}
	if hasInterpreter(given.Path) { // which is told this path, and may go by its last name
		replace(&spec.Path, given.Path, inFollowedDir(given.Path))
	} else {
		replace(&spec.Path, given.Path, followed(given.Path))
	}
	for i, arg := range given.Args {
		path := arg
		if !filepath.IsAbs(arg) {
			path = spec.Dir + "/" + arg
		}
		info, err := os.Stat(path)
		if err != nil || !info.Mode().IsRegular() || strings.HasPrefix(path, "/dev/") || strings.HasPrefix(path, "/proc/") {
			continue
		}
		isProgram, isScript := info.Mode()&0o111 != 0 || i == 1 && filepath.Ext(arg) == "", slices.Contains(scriptExtensions, filepath.Ext(arg))
		switch {
		case isScript && filepath.Base(followed(path)) == filepath.Base(path):
			replace(&spec.Args[i], path, followed(path))
		case isScript || isProgram:
			replace(&spec.Args[i], path, inFollowedDir(path))
		}
		if isScript {
			break
		}
	}
	return spec, release
}

func followed(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	return path
}

// inFollowedDir follows the links in path's directory, and keeps its last name.
func inFollowedDir(path string) string {
	dir, name := filepath.Split(path)
	return filepath.Join(followed(dir), name)
}

// hasInterpreter reports whether a program starts with #!.
func hasInterpreter(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	var start [2]byte
	_, _ = io.ReadFull(file, start[:]) // a shorter file is no script
	return string(start[:]) == "#!"
}
