package detached

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

func defaultDir() string {
	for _, base := range []string{os.Getenv("XDG_STATE_HOME"), filepath.Join(os.Getenv("HOME"), ".local/state")} {
		if dir := filepath.Join(base, "wproto/jobs"); filepath.IsAbs(base) && canMake(dir) {
			return dir
		}
	}
	return filepath.Join(os.TempDir(), fmt.Sprintf("wproto-%d", os.Geteuid()))
}

// canMake reports whether the nearest part of dir that exists is a directory that the user owns and can write to.
// Ownership keeps root, under sudo, from leaving directories in someone else's home.
func canMake(dir string) bool {
	info, err := os.Stat(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return canMake(filepath.Dir(dir))
	}
	return err == nil && info.IsDir() && owned(info) && unix.Access(dir, unix.W_OK) == nil
}

func owned(info fs.FileInfo) bool {
	stat, ok := info.Sys().(*syscall.Stat_t)
	return ok && int(stat.Uid) == os.Geteuid()
}

func checkPrivate(dir string) error {
	for _, stat := range []func(string) (fs.FileInfo, error){os.Lstat, os.Stat} { // a link, then what it leads to
		switch info, err := stat(dir); {
		case err != nil:
			return err
		case !owned(info):
			return fmt.Errorf("%s belongs to another user", dir)
		case info.IsDir() && info.Mode()&0o022 != 0:
			return fmt.Errorf("other users can write to %s", dir)
		}
	}
	return nil
}
