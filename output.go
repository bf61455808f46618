package wproto

import (
	"cmp"
	"fmt"
	"os"

	"github.com/wproto/wproto/protocol"
)

// OutputMode says what becomes of what a job prints. With any but OutputLogged the job runs alone on its worker.
type OutputMode uint8

// The output modes.
const (
	OutputLogged   OutputMode = iota // it is the worker's, and goes to the pool's logger
	OutputLive                       // it comes as updates
	OutputCaptured                   // it is kept for [Job.Output]
)

// WantsOutput reports whether the job's output is its own.
func (r *Request) WantsOutput() bool { return r.Output != OutputLogged || r.OutputFile != "" }

// Output returns what a job with [OutputCaptured] has printed so far. The caller must not change it.
func (j *Job) Output() (stdout, stderr []byte) {
	if try := j.follows.Load(); try != nil {
		return try.Output()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.openFeed()
	return f.captured[0], f.captured[1]
}

// RouteOutput has the output that is pushed go where req wants it. It fails if req's file cannot be opened.
func (d *Driver) RouteOutput(req *Request) *Error {
	j := &d.job
	j.mu.Lock()
	defer j.mu.Unlock()
	f := j.openFeed()
	f.output, f.limit, f.path = req.Output, cmp.Or(max(req.OutputLimit, 0), 16<<20), req.OutputFile
	if f.path != "" {
		defer f.closeFile() // a queued job holds no descriptor
		if err := f.append(nil); err != nil {
			return &Error{Code: protocol.CodeUnavailable, Message: err.Error()}
		}
	}
	return nil
}

// keepOutput stores u, and reports whether it also goes to the reader. It is called with mu held.
func (j *Job) keepOutput(u *Update) bool {
	f := j.feed
	if f.output == OutputLogged && f.path == "" { // a job that stands for another, which has seen to it
		return true
	}
	if f.failure != nil {
		return false
	}
	if f.path != "" {
		if err := f.append(u.Data); err != nil {
			f.failure = &Error{Code: protocol.CodeInternal, Message: err.Error()}
		}
	}
	if stream := &f.captured[u.Kind-StdoutUpdate]; f.output == OutputCaptured {
		room := f.limit - len(*stream)
		if *stream = append(*stream, u.Data[:min(len(u.Data), room)]...); len(u.Data) > room {
			f.failure = &Error{Code: protocol.CodeResultTooLarge, Message: fmt.Sprintf("the job's output is over the capture limit of %d bytes", f.limit)}
		}
	}
	if f.failure != nil {
		go j.Cancel()
	}
	return f.output == OutputLive
}

func (f *feed) append(data []byte) (err error) {
	if f.file == nil {
		f.file, err = os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	}
	if err == nil {
		_, err = f.file.Write(data)
	}
	if err != nil {
		return fmt.Errorf("the job's output file: %w", err)
	}
	return nil
}

func (f *feed) closeFile() {
	if f.file != nil {
		_ = f.file.Close() // every write has reported its own error
		f.file = nil
	}
}
