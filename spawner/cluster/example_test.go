package cluster_test

import (
	"context"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/cluster"
)

func Example() {
	url, stopServer := startServer()
	defer stopServer()

	// Both the callers and the consumers open the queue.
	ctx := context.Background()
	nc, err := nats.Connect(url, nats.MaxReconnects(-1))
	check(err)
	defer nc.Close()
	queue, err := cluster.Open(ctx, nc, cluster.Config{Queue: "sums"})
	check(err)
	defer queue.Close()

	// A job is stored, and waits for a consumer.
	_, err = wproto.Submit(ctx, queue, "subtract", []int{42, 23}, wproto.WithID("order-7"))
	check(err)

	// Each machine runs a pool.
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "../../conformance/workers/php/worker.php"}})
	check(err)
	defer pool.Close()
	consuming, drain := context.WithCancel(ctx)
	drained := make(chan error)
	go func() { drained <- queue.Consume(consuming, pool) }()

	// Anyone who has the id can wait for the job.
	job, err := queue.Attach(ctx, "order-7")
	check(err)
	fmt.Println(wproto.Result[int](ctx, job))

	drain()
	check(<-drained)
	// Output: 19 <nil>
}

// startServer stands in for a NATS server of your own.
func startServer() (url string, stop func()) {
	dir, err := os.MkdirTemp("", "nats")
	check(err)
	server, err := testkit.StartNATS(dir)
	check(err)
	return server.URL, func() {
		server.Stop()
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
