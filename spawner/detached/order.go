package detached

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

// order is what a starter tells a supervisor. It travels in gob over a socket, and is never stored.
type order struct {
	Dir          jobDir
	Log, Program string
	LogFile      fileID // what Log names for the starter
	Retry        *wproto.RetryPolicy
	Config       spawner.Config // without its Args
	Args         parcel
	Request      request
}

// request has the fields of a [wproto.Request] that a detached job can have, under the same names.
type request struct {
	Method, Name, Tag, Traceparent string
	Params                         parcel
	Attempt, Depth                 int
	Timeout, QueueTimeout          time.Duration
	NoWait                         bool
}

// answer is the supervisor's reply: that the job has started, or why it has not.
type answer struct {
	Refusal *wire.Error
}

func (s *Spec) order(dir jobDir) (*order, error) {
	args, argsErr := protocol.Encode(s.Config.Args)
	log, logErr := filepath.Abs(cmp.Or(s.Log, dir.file("log")))
	r := &s.Request
	o := &order{
		Dir: dir, Log: log, LogFile: identify(log), Program: s.program(), Retry: s.Retry, Config: s.Config, Args: wrap(args),
		Request: request{r.Method, r.Name, r.Tag, r.Traceparent, wrap(r.Params), r.Attempt, r.Depth, r.Timeout, r.QueueTimeout, r.NoWait},
	}
	o.Config.Args, o.Config.Workers = nil, max(s.Config.Workers, 1)
	if s.Retry != nil && s.Retry.On != nil && len(s.Retry.On) == 0 { // gob would make it nil, which means the default
		o.Retry = nil
	}
	return o, errors.Join(s.check(), argsErr, logErr)
}

func (o *order) unpack() (cfg spawner.Config, req wproto.Request, err error) {
	cfg = o.Config
	if o.Args != nil {
		cfg.Args, err = o.Args.open()
	}
	r := &o.Request
	params, paramsErr := r.Params.open()
	req = wproto.Request{
		Method: r.Method, Params: params, Name: r.Name, Tag: r.Tag, Traceparent: r.Traceparent, Attempt: r.Attempt, Depth: r.Depth,
		Timeout: r.Timeout, QueueTimeout: r.QueueTimeout, NoWait: r.NoWait, OutputFile: o.Log, Watch: true,
	}
	return cfg, req, cmp.Or(err, paramsErr)
}

// openLog refuses a name such as /dev/stdout, which means one file to the starter and another to the supervisor.
func (o *order) openLog() (*os.File, error) {
	if o.LogFile != (fileID{}) && o.LogFile != identify(o.Log) {
		return nil, fmt.Errorf("%s is the starter's own, and a detached job keeps none of its streams", o.Log)
	}
	// Without O_NONBLOCK, a FIFO that has no reader would hang the start.
	return os.OpenFile(o.Log, os.O_WRONLY|os.O_APPEND|os.O_CREATE|syscall.O_NONBLOCK, 0o600)
}

// fileID tells files apart. It is zero for one that does not exist.
type fileID struct{ Device, Inode uint64 }

func identify(path string) fileID {
	var stat syscall.Stat_t
	_ = syscall.Stat(path, &stat)
	return fileID{uint64(stat.Dev), stat.Ino} //nolint:unconvert // narrower on macOS
}

// parcel is a payload in the stored form of a result, so that its blobs stay blobs. An absent payload is nil.
type parcel []byte

func wrap(p wproto.Payload) parcel {
	if p.Size() == 0 {
		return nil
	}
	m := wire.Message{ID: wire.IntID(1), Reply: true, Payload: p}
	return m.Store(nil)
}

func (p parcel) open() (wproto.Payload, error) {
	if p == nil {
		return wproto.Payload{}, nil
	}
	m, err := wire.Load(p)
	return m.Payload, err
}
