//go:build unix

package proc

import (
	"os"
	"strconv"
	"syscall"
)

// HideInherited marks every open descriptor above 2 close-on-exec, so that no child keeps a lock file or a socket that
// this process was started with.
func HideInherited() error {
	open, err := os.ReadDir("/dev/fd")
	for _, entry := range open {
		if fd, _ := strconv.Atoi(entry.Name()); fd > 2 {
			syscall.CloseOnExec(fd)
		}
	}
	return err
}
