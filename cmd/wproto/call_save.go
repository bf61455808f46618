package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
)

// saved is where --save writes. A regular file takes its name only at keep.
type saved struct {
	io.Writer
	keep    func() error
	discard func() error // does nothing after keep
}

func openSaved(path string) (*saved, error) {
	if path == "-" {
		nothing := func() error { return nil }
		return &saved{os.Stdout, nothing, nothing}, nil
	}
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() { // a device or a pipe must not be replaced
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err == nil && isTerminal(file) {
			return nil, errors.Join(errors.New("a blob is raw bytes, and this is a terminal"), file.Close())
		}
		return &saved{file, file.Close, file.Close}, err
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := renameio.NewPendingFile(path,
		renameio.WithTempDir(filepath.Dir(path)), renameio.WithPermissions(0o666), renameio.WithExistingPermissions())
	if err != nil {
		return nil, err
	}
	return &saved{file, file.CloseAtomicallyReplace, file.Cleanup}, nil
}

var errNotBlob = errors.New("--save takes only blobs, and the job gave something else")

// write writes the bytes of a result or an item.
func (s *saved) write(value wproto.Payload) error {
	var data []byte
	if json, _ := wire.Parts(value); json[0] != '"' || value.Decode(&data) != nil {
		return errNotBlob
	}
	_, err := s.Write(data)
	return err
}
