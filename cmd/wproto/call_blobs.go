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

// withBlobs returns params with a member added for each NAME=FILE. The limit bounds the files together.
func withBlobs(params wproto.Payload, flags []string, limit int64) (any, error) {
	if len(flags) == 0 {
		return params, nil
	}
	var given map[string]wproto.Payload
	if params.JSON()[0] == '[' {
		return nil, errors.New("--blob adds a parameter by name, so JSON must be an object")
	} else if err := params.Decode(&given); err != nil {
		return nil, err
	}
	members := map[string]any{}
	for name, value := range given {
		members[name] = value
	}
	var files []blobFile
	stdinTaken := false
	for _, flag := range flags {
		name, path, _ := strings.Cut(flag, "=")
		switch _, taken := members[name]; {
		case name == "" || path == "":
			return nil, fmt.Errorf("--blob takes NAME=FILE, not %q", flag)
		case taken:
			return nil, fmt.Errorf("the parameter %q is given twice", name)
		case path == "-" && stdinTaken:
			return nil, errors.New("only one --blob can read stdin")
		}
		members[name], stdinTaken = nil, stdinTaken || path == "-"
		files = append(files, blobFile{name, path})
	}
	room := limit
	for _, file := range files {
		data, err := readBlob(file.path, room)
		if errors.Is(err, wproto.ErrTooLarge) {
			err = fmt.Errorf("%s takes the job over the blob limit of %d bytes (--max-blob)", file.path, limit)
		}
		if err != nil {
			return nil, failure(fmt.Errorf("--blob %s: %w", file.name, err))
		}
		members[file.name], room = data, room-int64(len(data))
	}
	return members, nil
}

// readBlob fails with wproto.ErrTooLarge as soon as it knows that there is more than room.
func readBlob(path string, room int64) (_ []byte, err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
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
	data := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	n, err := data.ReadFrom(io.LimitReader(file, max(room, room+1)))
	if n > room {
		return nil, wproto.ErrTooLarge
	}
	return data.Bytes(), err
}
