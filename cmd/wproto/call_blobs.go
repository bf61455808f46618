package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/wproto/wproto"
)

// blobFile is one --blob flag.
type blobFile struct{ name, path string }

// addBlobs adds a member for each NAME=FILE. The limit bounds the files together.
func (m members) addBlobs(flags []string, limit int64) error {
	var files []blobFile
	stdinTaken := false
	for _, flag := range flags {
		name, path, _ := strings.Cut(flag, "=")
		switch {
		case name == "" || path == "":
			return fmt.Errorf("--blob takes NAME=FILE, not %q", flag)
		case path == "-" && stdinTaken:
			return errors.New("only one --blob can read stdin")
		}
		if err := m.add(name, nil); err != nil {
			return err
		}
		stdinTaken = stdinTaken || path == "-"
		files = append(files, blobFile{name, path})
	}
	room := limit
	for _, file := range files {
		data, err := readBlob(file.path, room)
		if errors.Is(err, wproto.ErrTooLarge) {
			err = fmt.Errorf("%s takes the job over the blob limit of %d bytes (--max-blob)", file.path, limit)
		}
		if err != nil {
			return failure(fmt.Errorf("--blob %s: %w", file.name, err))
		}
		m[file.name], room = data, room-int64(len(data))
	}
	return nil
}

// readBlob fails with wproto.ErrTooLarge as soon as it knows that there is more than room.
func readBlob(path string, room int64) (_ []byte, err error) {
	file := os.Stdin
	if path != "-" {
		file, err = os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
	}
	var size int64
	if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
		size = info.Size()
	}
	if size > room {
		return nil, wproto.ErrTooLarge
	}
	const pieceSize = 1 << 20 // for input of unknown size, which a growing buffer would copy again and again
	var pieces [][]byte
	for want := size + 1; ; want = pieceSize {
		piece := make([]byte, want)
		n, err := io.ReadFull(file, piece)
		pieces, room = append(pieces, piece[:n]), room-int64(n)
		switch {
		case room < 0:
			return nil, wproto.ErrTooLarge
		case err == nil:
		case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
			return nil, err
		case len(pieces) == 1:
			return pieces[0], nil
		default:
			return bytes.Join(pieces, nil), nil
		}
	}
}
