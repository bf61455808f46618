package detached

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/google/renameio/v2"
)

func (d jobDir) read(e extent) (Job, error) {
	file, err := os.Open(d.file(recordFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Job{}, fmt.Errorf("%w: %s", ErrNotFound, d.id())
	} else if err != nil {
		return Job{}, err
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return Job{}, err
	}
	return d.decode(file, info.Size(), e)
}

func (d jobDir) write(j Job) error {
	data, err := encode(j)
	if err != nil {
		return err
	}
	return renameio.WriteFile(d.file(recordFile), bytes.Join(data, nil), 0o600, renameio.WithTempDir(string(d)))
}

// reserve sets room aside for writeReserved.
func (d jobDir) reserve() error {
	return os.WriteFile(d.file(reservedFile), make([]byte, reservedSize), 0o600)
}

// writeReserved is write for a disk that may have filled up: it writes over the reserved blocks, and needs no others
// unless the record is larger.
func (d jobDir) writeReserved(j Job) error {
	data, err := encode(j)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(d.file(reservedFile), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	size, err := data.writeTo(file)
	if err != nil {
		_ = file.Truncate(reservedSize) // gives back the rest of what it took
		_ = file.Close()
		return err
	}
	err = cmp.Or(file.Truncate(size), file.Sync(), file.Close())
	if err != nil {
		return err
	}
	return os.Rename(file.Name(), d.file(recordFile))
}

// unwritable words a failure to write in d, whose files mean nothing to the user.
func (d jobDir) unwritable(err error) error {
	errno, ok := errors.AsType[syscall.Errno](err)
	if ok {
		err = errno
	}
	return fmt.Errorf("no record can be written in %s: %w", filepath.Dir(string(d)), err)
}
