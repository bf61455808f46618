package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

func tableHead(p plan) string {
	return fmt.Sprintf(`%s, %s/%s, %d CPUs. Medians of %d rounds of %v. A ratio is wproto's figure over the peer's in
the same round, with the lowest and highest in brackets. CPU is for each job, in the host and its workers together;
p50 and p99 are of a call's latency. The memory is the peak of this process, and of the largest that it has started.

| Workload | Contender | Jobs/s | µs/job | Ratio | Must | Met | CPU µs | p50 µs | p99 µs | Host MiB | Child MiB |
|---|---|--:|--:|---|---|---|--:|--:|--:|--:|--:|
`, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), p.rounds, p.length)
}

// tableLines has a line for each of the row's contenders.
func tableLines(r row, results map[string][]result, memory map[string]footprint) string {
	var lines strings.Builder
	workload := r.name
	for _, c := range r.contenders {
		own := results[c.name]
		var ratio, must, met string
		if c.name != subject && results[subject] != nil {
			var ok bool
			ratio, ok = r.must.judge(results[subject], own)
			if c.name == r.must.peer {
				must, met = r.must.String(), "**no**"
				if ok {
					met = "yes"
				}
			}
		}
		cells := []string{
			workload, c.name, cell(byRate.median(own), 0), cell(1e6/byRate.median(own), 1), ratio, must, met,
			cell(byCPU.median(own), 1), cell(byP50.median(own), 1), cell(byP99.median(own), 1),
			cell(memory[c.name].host, 0), cell(memory[c.name].child, 0),
		}
		fmt.Fprintf(&lines, "| %s |\n", strings.Join(cells, " | "))
		workload = ""
	}
	return lines.String()
}

// cell is empty for a figure that was not measured.
func cell(value float64, decimals int) string {
	if value == 0 {
		return ""
	}
	return fmt.Sprintf("%.*f", decimals, value)
}

// A quantity is one figure of a result.
type quantity struct {
	name string
	of   func(result) float64
}

var (
	byRate = quantity{"rate", func(r result) float64 { return r.rate }}
	byTime = quantity{"time", func(r result) float64 { return 1 / r.rate }}
	byCPU  = quantity{"CPU", func(r result) float64 { return r.cpu }}
	byP50  = quantity{"p50", func(r result) float64 { return r.p50 }}
	byP99  = quantity{"p99", func(r result) float64 { return r.p99 }}
)

func (q quantity) median(rounds []result) float64 {
	var values []float64
	for _, r := range rounds {
		values = append(values, q.of(r))
	}
	return median(values)
}

// compare returns the median of the rounds' ratios, and its text for the table.
func (q quantity) compare(ours, theirs []result) (float64, string) {
	var ratios []float64
	for i := range ours {
		ratios = append(ratios, q.of(ours[i])/q.of(theirs[i]))
	}
	middle := median(ratios)
	return middle, fmt.Sprintf("%.2fx %s (%.2f to %.2f)", middle, q.name, slices.Min(ratios), slices.Max(ratios))
}

// judge compares two contenders in what the target bounds.
func (t target) judge(ours, theirs []result) (text string, met bool) {
	switch {
	case t.maxCost > 0:
		cpu, cpuText := byCPU.compare(ours, theirs)
		p99, p99Text := byP99.compare(ours, theirs)
		return cpuText + ", " + p99Text, max(cpu, p99) <= t.maxCost
	case t.maxTime > 0:
		ratio, text := byTime.compare(ours, theirs)
		return text, ratio <= t.maxTime
	default:
		ratio, text := byRate.compare(ours, theirs)
		return text, ratio >= t.minRate
	}
}

func (t target) String() string {
	if t.minRate > 0 {
		return fmt.Sprintf("at least %gx", t.minRate)
	}
	return fmt.Sprintf("at most %gx", max(t.maxTime, t.maxCost))
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
