package main

import (
	"io/fs"
	"path/filepath"
	"strings"
)

// regularFiles lists the regular files under dir. The paths are absolute, since PHP would take a
// relative one such as "data:,x" for a URL.
func regularFiles(dir string) ([]file, error) {
	root, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	var files []file
	// The slash follows a root that is a symbolic link.
	err = filepath.WalkDir(root+"/", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			files = append(files, file{Path: path})
		}
		return err
	})
	return files, err
}

var escaper = strings.NewReplacer(`\`, `\\`, "\n", `\n`, "\r", `\r`)

// checksumLine formats a line as sha256sum does: a leading backslash marks an escaped name.
func checksumLine(sum, path string) string {
	name := escaper.Replace(path)
	if name != path {
		sum = `\` + sum
	}
	return sum + "  " + name
}
