package main

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
)

func init() {
	checks = append(checks,
		check{"Fibers: 1,000 each sleep 1 s", []figure{{"% of a core", 5, false}}, fiberFigure("sleep")},
		check{"Fibers: next() on 100 fibers", []figure{{"% of a bare round-robin's time", 120, false}}, fiberFigure("next")},
	)
}

// fiberFigure has PHP time itself, so that its start-up does not count.
func fiberFigure(name string) func(context.Context) ([]float64, error) {
	return func(ctx context.Context) ([]float64, error) {
		out, err := exec.CommandContext(ctx, "php", "php/fibers.php", name).CombinedOutput()
		if err != nil {
			return nil, fmt.Errorf("%w: %s", err, out)
		}
		value, err := strconv.ParseFloat(string(out), 64)
		return []float64{value}, err
	}
}
