package metrics_test

import (
	"net/http"
	"net/http/httptest"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/metrics"
)

type fixed spawner.Stats

func (f fixed) Stats() spawner.Stats { return spawner.Stats(f) }

func TestHandlerFollowsAPool(t *testing.T) {
	pool, err := spawner.NewPool(t.Context(), spawner.Config{Command: []string{"php", "../../conformance/workers/php/worker.php"}, Workers: 1})
	require.NoError(t, err)
	defer pool.Close()
	handler := metrics.Handler("php", pool)
	get := func(path string, status int) string {
		w := httptest.NewRecorder()
		handler.ServeHTTP(w, httptest.NewRequest(http.MethodGet, path, nil))
		require.Equal(t, status, w.Code)
		return w.Body.String()
	}

	_, err = wproto.Call[int](t.Context(), pool, "pid", nil)
	require.NoError(t, err)
	require.Equal(t, "ok\n", get("/healthz", 200))
	for _, line := range []string{
		`jobs_total{pool="php",status="completed"} 1`, `jobs_total{pool="php",status="crashed"} 0`,
		`job_run_seconds_count{pool="php"} 1`, `workers{pool="php"} 1`, `pool_healthy{pool="php"} 1`,
	} {
		require.Contains(t, get("/metrics", 200), "\nwproto_"+line+"\n")
	}

	require.NoError(t, pool.Close())
	require.Contains(t, get("/healthz", 503), "closed")
	require.Contains(t, get("/metrics", 200), `wproto_pool_healthy{pool="php"} 0`)
}

func TestPoolsShareARegistry(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	require.NoError(t, registry.Register(metrics.NewCollector("a", fixed{})))
	require.NoError(t, registry.Register(metrics.NewCollector("b", fixed{
		Workers: []spawner.WorkerStats{{Memory: 3}, {Memory: 4}},
		Wait:    spawner.Histogram{Count: 3, Sum: 2 * time.Second, Buckets: map[time.Duration]uint64{time.Millisecond: 2}},
	})))
	require.Error(t, registry.Register(metrics.NewCollector("a", fixed{})))
	require.Error(t, registry.Register(metrics.NewCollector("\xff", fixed{})))

	require.NoError(t, testutil.GatherAndCompare(registry, strings.NewReader(`
# HELP wproto_job_wait_seconds Time from a job's submission to its start.
# TYPE wproto_job_wait_seconds histogram
wproto_job_wait_seconds_sum{pool="a"} 0
wproto_job_wait_seconds_count{pool="a"} 0
wproto_job_wait_seconds_bucket{pool="b",le="0.001"} 2
wproto_job_wait_seconds_sum{pool="b"} 2
wproto_job_wait_seconds_count{pool="b"} 3
# HELP wproto_workers_memory_bytes Resident memory of all workers.
# TYPE wproto_workers_memory_bytes gauge
wproto_workers_memory_bytes{pool="a"} 0
wproto_workers_memory_bytes{pool="b"} 7
`), "wproto_job_wait_seconds", "wproto_workers_memory_bytes"))
	problems, err := testutil.GatherAndLint(registry)
	require.NoError(t, err)
	require.Empty(t, problems)
}

func TestSpawnerDoesNotLinkPrometheus(t *testing.T) {
	deps, err := exec.CommandContext(t.Context(), "go", "list", "-deps", "..").Output()
	require.NoError(t, err)
	require.Contains(t, string(deps), "wproto/spawner\n")
	require.NotContains(t, string(deps), "prometheus")
}
