package main

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMain(m *testing.M) {
	serveIfWorker()
	os.Exit(m.Run())
}

var brief = plan{rounds: 1, length: time.Millisecond}

func TestEveryContenderGivesRightResults(t *testing.T) {
	for _, r := range rows {
		if strings.HasPrefix(r.name, "Curve") && !strings.HasSuffix(r.name, ", 3 callers") {
			continue // the points of a curve differ only in a number
		}
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			results, err := brief.measure(t.Context(), r)
			require.NoError(t, err)
			assert.Contains(t, results, subject)
			assert.Contains(t, results, r.must.peer)
		})
	}
}

func TestWrongResultFailsTheRow(t *testing.T) {
	offByOne := func(context.Context, *cleanup, int, []string) (orderFunc, error) {
		return func(_ context.Context, o Order) (Receipt, error) { return Receipt{o.ID, total(o).Total + 1}, nil }, nil
	}
	_, err := brief.measure(t.Context(), row{contenders: []contender{load{callers: 4}.contender("faulty", offByOne)}})
	assert.ErrorContains(t, err, "faulty: wrong result")
}

func TestFootprintSeesAChild(t *testing.T) {
	memory, err := brief.weigh(t.Context(), row{contenders: []contender{blobEcho(32<<20, "mirror", channelWorker.Command)}})
	require.NoError(t, err)
	assert.Greater(t, memory[subject].host, 32.0)
	assert.Greater(t, memory[subject].child, 32.0)
}

func TestOrdersAreAbout150Bytes(t *testing.T) {
	for _, o := range orders {
		body, err := json.Marshal(o)
		require.NoError(t, err)
		assert.InDelta(t, 150, len(body), 20)
	}
}

func TestTableJudgesTheMedianRatio(t *testing.T) {
	results := map[string][]result{
		subject: {{rate: 200, cpu: 10, p99: 60}, {rate: 900, cpu: 10, p99: 60}, {rate: 100, cpu: 10, p99: 60}},
		"peer":  slices.Repeat([]result{{rate: 100, cpu: 10, p99: 30}}, 3),
	}
	for must, want := range map[target]string{
		{peer: "peer", minRate: 2}:   "| 2.00x rate (1.00 to 9.00) | at least 2x | yes |",
		{peer: "peer", minRate: 2.5}: "| 2.00x rate (1.00 to 9.00) | at least 2.5x | **no** |",
		{peer: "peer", maxTime: 1.1}: "| 0.50x time (0.11 to 1.00) | at most 1.1x | yes |",
		{peer: "peer", maxTime: 0.4}: "| 0.50x time (0.11 to 1.00) | at most 0.4x | **no** |",
		{peer: "peer", maxCost: 2}:   "| 1.00x CPU (1.00 to 1.00), 2.00x p99 (2.00 to 2.00) | at most 2x | yes |",
		{peer: "peer", maxCost: 1.5}: "| at most 1.5x | **no** | 10.0 |  | 30.0 |",
	} {
		assert.Contains(t, tableLines(row{contenders: []contender{{name: subject}, {name: "peer"}}, must: must}, results, nil), want)
	}
}

func TestChoose(t *testing.T) {
	names := func(only string, quick bool) (names []string) {
		for _, r := range choose(rows, regexp.MustCompile("^Small jobs, 2 (PHP|Go) "), only, quick) {
			for _, c := range r.contenders {
				names = append(names, c.name)
			}
		}
		return names
	}
	assert.Equal(t, []string{subject, "lock-step", subject, "go-plugin"}, names("", true))
	assert.Equal(t, []string{"PHP-FPM"}, names("PHP-FPM", false))
}
