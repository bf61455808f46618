// Package metrics shows a pool to Prometheus and to health checks. It is a package of its own so that programs
// which do not want the Prometheus client do not link it.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// Source is what is observed, usually a [*spawner.Pool]. Stats can be called from several goroutines at once.
type Source interface {
	Stats() spawner.Stats
}

// statuses are always reported, so that the first crash is an increase and not a new series.
var statuses = []wproto.Status{wproto.Completed, wproto.Failed, wproto.Crashed, wproto.TimedOut, wproto.Cancelled, wproto.Rejected}

// NewCollector returns a collector that takes one snapshot of pool at each scrape, and costs nothing in between.
// Its series have the label pool="name", so pools with different names can share a registry.
func NewCollector(name string, pool Source) prometheus.Collector {
	return collector{pool, prometheus.Labels{"pool": name}}
}

type collector struct {
	pool   Source
	labels prometheus.Labels
}

func (c collector) Describe(descs chan<- *prometheus.Desc) {
	for _, m := range c.metrics(spawner.Stats{}) {
		descs <- m.Desc()
	}
}

func (c collector) Collect(metrics chan<- prometheus.Metric) {
	for _, m := range c.metrics(c.pool.Stats()) {
		metrics <- m
	}
}

// metrics returns the same series whatever s holds. None names a process, since recycling would make them endless.
func (c collector) metrics(s spawner.Stats) (all []prometheus.Metric) {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("wproto_"+name, help, labels, c.labels)
	}
	add := func(d *prometheus.Desc, m prometheus.Metric, err error) {
		if err != nil { // a bad pool name, which Register then reports
			m = prometheus.NewInvalidMetric(d, err)
		}
		all = append(all, m)
	}
	value := func(d *prometheus.Desc, kind prometheus.ValueType, v float64, labels ...string) {
		m, err := prometheus.NewConstMetric(d, kind, v, labels...)
		add(d, m, err)
	}
	gauge := func(name, help string, v float64) { value(desc(name, help), prometheus.GaugeValue, v) }
	counter := func(name, help string, v uint64) { value(desc(name, help), prometheus.CounterValue, float64(v)) }
	histogram := func(name, help string, h spawner.Histogram) {
		buckets := make(map[float64]uint64, len(h.Buckets))
		for bound, count := range h.Buckets {
			buckets[bound.Seconds()] = count
		}
		d := desc(name, help)
		m, err := prometheus.NewConstHistogram(d, h.Count, h.Sum.Seconds(), buckets)
		add(d, m, err)
	}

	var healthy float64
	if s.Err == nil {
		healthy = 1
	}
	var memory, largest int64
	var longest time.Duration
	for _, w := range s.Workers {
		memory, largest = memory+w.Memory, max(largest, w.Memory)
		for _, job := range w.Jobs {
			longest = max(longest, job.Elapsed)
		}
	}

	gauge("pool_healthy", "1 while the pool accepts jobs, and 0 while it is closed, no worker can start, or it is an unhealthy consumer.", healthy)
	gauge("pool_size", "Workers that the pool may run.", float64(s.Size))
	gauge("pool_generation", "The generation that new workers belong to; a reload raises it.", float64(s.Generation))
	gauge("jobs_queued", "Jobs that wait for a worker.", float64(s.Queued))
	gauge("jobs_running", "Jobs that are running.", float64(s.Running))
	gauge("job_longest_running_seconds", "How long the oldest running job has run.", longest.Seconds())
	outcomes := desc("jobs_total", "Jobs that have ended, by status.", "status")
	for _, status := range statuses {
		value(outcomes, prometheus.CounterValue, float64(s.Outcomes[status]), string(status))
	}
	histogram("job_wait_seconds", "Time from a job's submission to its start.", s.Wait)
	histogram("job_run_seconds", "Time from a job's start to its outcome.", s.Run)
	gauge("workers", "Worker processes.", float64(len(s.Workers)))
	gauge("workers_memory_bytes", "Resident memory of all workers.", float64(memory))
	gauge("worker_largest_memory_bytes", "Resident memory of the largest worker.", float64(largest))
	counter("workers_started_total", "Workers that have started.", s.Started)
	counter("workers_crashed_total", "Workers that have crashed.", s.Crashed)
	counter("worker_start_failures_total", "Workers that have failed to start.", s.StartFailures)
	return all
}
