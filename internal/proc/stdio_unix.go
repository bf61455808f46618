//go:build unix

package proc

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// ClaimStdio takes this process's stdin and stdout for the caller alone. For all other code, and for child processes,
// stdin is then empty and stdout goes to stderr.
func ClaimStdio() (in, out *os.File, err error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, nil, err
	}
	defer null.Close()
	const aboveOffered = 10 // leaves descriptors 3 to 6 as they came
	inFD, inErr := unix.FcntlInt(0, unix.F_DUPFD_CLOEXEC, aboveOffered)
	outFD, outErr := unix.FcntlInt(1, unix.F_DUPFD_CLOEXEC, aboveOffered)
	if err := errors.Join(inErr, outErr); err != nil {
		return nil, nil, err
	}
	err = errors.Join(unix.Dup2(int(null.Fd()), 0), unix.Dup2(2, 1))
	return os.NewFile(uintptr(inFD), "wire"), os.NewFile(uintptr(outFD), "wire"), err
}

// ReleaseStdio closes what ClaimStdio returned, and makes stdout ordinary output again.
func ReleaseStdio(in, out *os.File) error {
	return errors.Join(unix.Dup2(int(out.Fd()), 1), in.Close(), out.Close())
}

// Claim reports whether the inherited descriptor fd, whose inode is found, is the one that was offered, and if so hides
// it from children.
func Claim(fd int, found, offered string) bool {
	if offered == "" || found != offered {
		return false
	}
	syscall.CloseOnExec(fd)
	return true
}
