package metrics

import (
	"fmt"
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/wproto/wproto/internal/text"
)

// Handler serves one pool: /metrics has the series of [NewCollector], and /healthz answers 200, or 503 with the cause
// while the pool rejects every job. It asks for no authentication, and the cause can quote a worker's stderr.
// It panics if name is not UTF-8.
func Handler(name string, pool Source) http.Handler {
	registry := prometheus.NewRegistry()
	registry.MustRegister(NewCollector(name, pool))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := pool.Stats().Err; err != nil {
			http.Error(w, text.Printable(err.Error()), http.StatusServiceUnavailable)
			return
		}
		fmt.Fprintln(w, "ok")
	})
	return mux
}
