package main

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/spf13/cobra"
)

func initCommand(con *console) *cobra.Command {
	var clone string
	languages := slices.Sorted(maps.Keys(starters))
	cmd := &cobra.Command{
		Use:   "init " + strings.Join(languages, "|") + " DIR",
		Short: "Write a worker that runs at once",
		Long: "Write a worker into DIR, and print a command that calls it. No file is ever overwritten.\n" +
			"A PHP, Python or Node worker gets a copy of its SDK in DIR/wproto. A Go worker's go.mod points at a clone.",
		Example: "  wproto init php hello\n  wproto init go hello --clone ~/src/wproto",
		Args:    cobra.ExactArgs(2),
		ValidArgsFunction: func(_ *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			if len(args) == 0 {
				return languages, cobra.ShellCompDirectiveNoFileComp
			}
			return nil, cobra.ShellCompDirectiveFilterDirs
		},
		RunE: func(_ *cobra.Command, args []string) error {
			language, dir := args[0], args[1]
			s, ok := starters[language]
			switch {
			case !ok:
				return fmt.Errorf("unknown language %q: expected one of %s", language, strings.Join(languages, ", "))
			case dir == "":
				return errors.New("DIR is empty: give . for the current directory")
			case clone != "" && language != "go":
				return errors.New("--clone is only for Go")
			}
			files, err := s.files(clone)
			if err == nil {
				err = files.create(dir)
			}
			if err != nil {
				return failure(err)
			}
			con.say("wrote %s. Try it:", filepath.Join(dir, s.name))
			return con.show(s.trial(os.Args[0], dir) + "\n")
		},
	}
	cmd.Flags().StringVar(&clone, "clone", "", "for Go, the `DIR` of wproto's source (default: the one that this program was built from)")
	return cmd
}

// fileSet maps relative paths to contents.
type fileSet map[string][]byte

// create writes the files under dir, or none of them if one exists.
func (f fileSet) create(dir string) error {
	names := slices.Sorted(maps.Keys(f))
	for _, name := range names {
		path := filepath.Join(dir, name)
		if _, err := os.Lstat(path); err == nil {
			return fmt.Errorf("%s already exists, so nothing was written", path)
		} else if !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range names {
		if err := createFile(filepath.Join(dir, name), f[name]); err != nil {
			return err
		}
	}
	return nil
}

func createFile(path string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close())
}

// trial returns a shell command that calls the worker in dir, with self as the wproto command.
func (s starter) trial(self, dir string) string {
	dir = filepath.Clean(dir)
	if strings.HasPrefix(dir, "-") {
		dir = "./" + dir
	}
	call := shellescape.Quote(self) + ` call add '{"a":2,"b":3}' -- `
	if s.interpreter == "" {
		return "go build -C " + shellescape.Quote(dir) + " -o worker && " + call + shellescape.Quote(dir+"/worker")
	}
	return call + s.interpreter + " " + shellescape.Quote(dir+"/"+s.name)
}
