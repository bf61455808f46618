package main

import (
	"strings"
	"testing"

	"github.com/wproto/wproto/internal/testkit"
)

func TestAConsumerWhoseWorkersDieIsUnhealthy(t *testing.T) {
	q := queueAt(t, testkit.NATS(t).URL)
	r := q.consume("--metrics", "127.0.0.1:0")
	_, url, _ := strings.Cut(r.await(r.stderr, "serving metrics"), "url=")
	o := observed{r, strings.TrimSuffix(url, "/metrics")}

	q.feed(strings.Repeat("[3]\n", 5), 1, "map", "exit")
	o.shows("/healthz", "503 Service Unavailable\n5 workers in a row have died")
	o.shows("/metrics", `wproto_pool_healthy{pool="consume"} 0`)
	q.run(0, "call", "pid")
	o.shows("/healthz", "200 OK")
	o.shows("/metrics", `wproto_pool_healthy{pool="consume"} 1`)
}
