package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
)

func tableHead(p plan) string {
	return fmt.Sprintf(`%s, %s/%s, %d CPUs. Medians of %d rounds of %v. A ratio is wproto's figure over the peer's in
the same round, with the lowest and highest in brackets. The memory is the peak of this process, and of the largest
that it has started.

| Workload | Contender | Jobs/s | µs/job | Ratio | Must | Met | Host MiB | Child MiB |
|---|---|--:|--:|---|---|---|--:|--:|
`, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), p.rounds, p.length)
}

// tableLines has a line for each of the row's contenders.
func tableLines(r row, rates map[string][]float64, memory map[string]footprint) string {
	var lines strings.Builder
	workload := r.name
	for _, c := range r.contenders {
		var ratio, must, met string
		if c.name != subject && rates[subject] != nil {
			ratios := r.must.ratios(rates[subject], rates[c.name])
			ratio = fmt.Sprintf("%.2fx %s (%.2f to %.2f)", median(ratios), r.must.quantity(), slices.Min(ratios), slices.Max(ratios))
			if c.name == r.must.peer {
				must, met = r.must.String(), "**no**"
				if r.must.met(median(ratios)) {
					met = "yes"
				}
			}
		}
		rate := median(rates[c.name])
		fmt.Fprintf(&lines, "| %s | %s | %.0f | %.1f | %s | %s | %s | %.0f | %.0f |\n", workload, c.name, rate, 1e6/rate, ratio, must, met,
			memory[c.name].host, memory[c.name].child)
		workload = ""
	}
	return lines.String()
}

func (t target) boundsTime() bool { return t.maxTime > 0 }

func (t target) quantity() string {
	if t.boundsTime() {
		return "time"
	}
	return "rate"
}

// ratios compares two contenders' rates round by round, in the quantity that the target bounds.
func (t target) ratios(ours, theirs []float64) []float64 {
	if t.boundsTime() {
		ours, theirs = theirs, ours
	}
	ratios := make([]float64, len(ours))
	for i := range ratios {
		ratios[i] = ours[i] / theirs[i]
	}
	return ratios
}

func (t target) met(ratio float64) bool {
	if t.boundsTime() {
		return ratio <= t.maxTime
	}
	return ratio >= t.minRate
}

func (t target) String() string {
	if t.boundsTime() {
		return fmt.Sprintf("at most %gx", t.maxTime)
	}
	return fmt.Sprintf("at least %gx", t.minRate)
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}
