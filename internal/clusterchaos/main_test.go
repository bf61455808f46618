// Package clusterchaos checks the cluster's promise on three servers, while consumers and servers die or stall.
package clusterchaos

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	worker "github.com/wproto/wproto/sdk/go"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/cluster"
)

var (
	jobs = flag.Int("jobs", 2400, "how many jobs to run")
	seed = flag.Uint64("seed", 1, "chooses the order of the faults, their victims and their lengths")
)

const (
	lease    = 2 * time.Second
	workers  = 8               // of each consumer
	patience = 2 * time.Minute // for any event; one can take several elections

	jobsStream    = "wproto-chaos-jobs"
	recordsStream = "wproto-chaos-records"
)

// Files in each consumer's directory.
const (
	startsFile = "starts" // a line for each start of a job
	gateFile   = "gate"   // while the test locks it, jobs that have started cannot end
	heldFile   = "held"   // a line for each job that found the gate locked
)

// TestMain lets the test binary be a consumer and a worker too.
func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 2 && os.Args[1] == "worker":
		w := worker.New()
		worker.Handle(w, "square", square)
		w.Main()
	case len(os.Args) == 3 && os.Args[1] == "consumer":
		if err := consume(os.Args[2]); err != nil {
			log.Fatal(err)
		}
	default:
		os.Exit(m.Run())
	}
}

func open(ctx context.Context, url string, replicas int) (*cluster.Queue, *nats.Conn, error) {
	nc, err := nats.Connect(url, nats.MaxReconnects(-1), nats.ReconnectWait(50*time.Millisecond))
	if err != nil {
		return nil, nil, err
	}
	queue, err := cluster.Open(ctx, nc, cluster.Config{Queue: "chaos", Lease: lease, Replicas: replicas})
	return queue, nc, err
}

// consume prints a line once it is ready, and runs jobs until its stdin ends.
func consume(url string) error {
	ctx := context.Background()
	self, err := os.Executable()
	if err != nil {
		return err
	}
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{self, "worker"}, Workers: workers})
	if err != nil {
		return err
	}
	queue, _, err := open(ctx, url, 0)
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	go func() {
		defer stop()
		_, _ = io.Copy(io.Discard, os.Stdin)
	}()
	fmt.Println("ready")
	return errors.Join(queue.Consume(ctx, pool), queue.Close(), pool.Close())
}

type params struct{ N int }

// square is the job. It records its own start, so the count of starts owes nothing to the code under test.
func square(_ context.Context, p params) (int, error) {
	if err := record(startsFile, p.N); err != nil {
		return 0, err
	}
	gate, err := os.Open(gateFile)
	if err != nil {
		return 0, err
	}
	defer gate.Close()
	if syscall.Flock(int(gate.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) != nil {
		err = errors.Join(record(heldFile, p.N), syscall.Flock(int(gate.Fd()), syscall.LOCK_SH))
	}
	return p.N * p.N, err
}

func record(path string, n int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(file, n)
	return errors.Join(err, file.Close())
}
