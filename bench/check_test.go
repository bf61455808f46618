package main

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEveryCheckRuns(t *testing.T) {
	for _, c := range checks {
		lines, err := c.lines(t.Context(), 1)
		require.NoError(t, err, c.name)
		require.Equal(t, len(c.figures), strings.Count(lines, "\n"))
	}
}

func TestCheckJudgesItsBounds(t *testing.T) {
	c := check{"c", []figure{{"a", 5, true}, {"b", 5, false}}, func(context.Context) ([]float64, error) { return []float64{5, 5}, nil }}
	lines, err := c.lines(t.Context(), 1)
	require.NoError(t, err)
	require.Contains(t, lines, "| at least 5 | yes |")
	require.Contains(t, lines, "| under 5 | **no** |")
}

func TestNeedlessWait(t *testing.T) {
	slow := span{1, 10, 210}
	require.Equal(t, 195.0, needlessWait([]span{slow, {2, 5, 15}, {1, 210, 211}}, slow), "stuck behind it")
	require.Equal(t, 2.0, needlessWait([]span{slow, {2, 5, 15}, {2, 17, 18}}, slow), "moved to the other worker")
}
