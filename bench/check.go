package main

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// A check measures wproto alone, against fixed bounds.
type check struct {
	name    string
	figures []figure
	// measure returns one value for each figure.
	measure func(context.Context) ([]float64, error)
}

// A figure is one quantity of a check, and its bound.
type figure struct {
	name  string
	bound float64
	floor bool // the bound is the least value, and not the first that is too high
}

const checksHead = `
| Check | Figure | Median (lowest to highest) | Must | Met |
|---|---|---|---|---|
`

func chooseChecks(names *regexp.Regexp, only string) []check {
	return slices.DeleteFunc(slices.Clone(checks), func(c check) bool { return only != "" || !names.MatchString(c.name) })
}

func printChecks(ctx context.Context, chosen []check, rounds int) error {
	if len(chosen) > 0 {
		fmt.Print(checksHead)
	}
	for _, c := range chosen {
		lines, err := c.lines(ctx, rounds)
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		fmt.Print(lines)
	}
	return nil
}

// lines runs the check, and returns a line of the table for each figure.
func (c check) lines(ctx context.Context, rounds int) (string, error) {
	values := make([][]float64, len(c.figures))
	for range rounds {
		round, err := c.measure(ctx)
		if err != nil {
			return "", err
		}
		for i, value := range round {
			values[i] = append(values[i], value)
		}
	}
	var lines strings.Builder
	for i, f := range c.figures {
		v, must, met := values[i], "under", "**no**"
		if f.floor {
			must = "at least"
		}
		if f.floor == (median(v) >= f.bound) {
			met = "yes"
		}
		fmt.Fprintf(&lines, "| %s | %s | %.1f (%.1f to %.1f) | %s %g | %s |\n", c.name, f.name, median(v), slices.Min(v), slices.Max(v), must, f.bound, met)
	}
	return lines.String(), nil
}
