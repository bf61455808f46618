package detached

import (
	"bufio"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// current returns the job as it stands: as its supervisor has it if the disk is behind, and ended if it has lost its
// supervisor.
func (d jobDir) current(e extent) (Job, error) {
	job, err := d.read(e)
	if err != nil || job.Done() {
		return job, err
	}
	unsaved, ok := d.askUnsaved(e)
	if ok {
		return unsaved, nil
	}
	alive, err := d.supervised()
	if alive || err != nil {
		return job, err
	}
	// A supervisor shows that it lives from before its first record until after its last, so this one is final.
	job, err = d.read(e)
	if err != nil || job.Done() {
		return job, err
	}
	job.finish(wproto.Outcome{Error: d.loss(job)})
	job.Unsaved = ""
	_ = d.write(job) // only starts the clock for pruning: the next reader comes to the same conclusion
	return job, nil
}

// loss returns the error of a job whose supervisor has gone and left no outcome.
func (d jobDir) loss(job Job) *wproto.Error {
	if job.Unsaved != "" {
		return wire.Errorf(protocol.CodeInternal, "the outcome is lost: %s, and its supervisor was stopped before there was room", job.Unsaved)
	}
	e := wire.Errorf(protocol.CodeCrashed, "the job's supervisor was killed, or the machine went down")
	stderr, err := os.Open(d.file(stderrFile))
	if err == nil {
		e.Stderr = head(stderr)
		_ = stderr.Close()
	}
	return e
}

// head returns the start of a supervisor's stderr, which is where the Go runtime says why it gives up.
func head(stderr *os.File) string {
	data := make([]byte, 2<<10)
	n, _ := stderr.ReadAt(data, 0) // most are shorter
	return string(data[:n])
}

// askUnsaved returns the record that the supervisor could not write, if it has one and answers.
func (d jobDir) askUnsaved(e extent) (Job, bool) {
	conn, err := d.dial(unsavedSocket)
	if err != nil {
		return Job{}, false
	}
	defer func() { _ = conn.Close() }()
	job, err := d.decode(bufio.NewReader(impatient{conn}), 0, e) // fails if it is empty or cut short
	return job, err == nil
}

// impatient reads from a supervisor, and fails once that has been silent for 2 s, so that a stopped one hangs no listing.
type impatient struct{ conn net.Conn }

func (r impatient) Read(p []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(2 * time.Second)) // fails only as the read will
	return r.conn.Read(p)
}

// lock shows, for the rest of the process's life, that the job has a supervisor. Unlike a socket, it is seen from the
// other machines that share the directory.
func (d jobDir) lock() error {
	fd, err := syscall.Open(d.file(stderrFile), syscall.O_RDWR|syscall.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	_ = syscall.Flock(fd, syscall.LOCK_EX) // on a file system without locks, the socket still tells
	return nil
}

// supervised reports whether the job's supervisor lives, on this machine or another.
func (d jobDir) supervised() (bool, error) {
	conn, err := d.dial(controlSocket)
	if err == nil {
		return true, conn.Close()
	} else if !errors.Is(err, errUnreachable) {
		return false, err
	}
	file, err := os.Open(d.file(stderrFile))
	if errors.Is(err, os.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	defer func() { _ = file.Close() }()
	err = syscall.Flock(int(file.Fd()), syscall.LOCK_SH|syscall.LOCK_NB)
	return errors.Is(err, syscall.EWOULDBLOCK), nil
}
