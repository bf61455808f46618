package main

import (
	"context"
	"encoding/json"
	"os"
	"regexp"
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
		t.Run(r.name, func(t *testing.T) {
			t.Parallel()
			rates, err := brief.measure(t.Context(), r)
			require.NoError(t, err)
			assert.Contains(t, rates, subject)
			assert.Contains(t, rates, r.must.peer)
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
	rates := map[string][]float64{subject: {200, 900, 100}, "peer": {100, 100, 100}}
	for must, want := range map[target]string{
		{peer: "peer", minRate: 2}:   "| 2.00x rate (1.00 to 9.00) | at least 2x | yes |",
		{peer: "peer", minRate: 2.5}: "| 2.00x rate (1.00 to 9.00) | at least 2.5x | **no** |",
		{peer: "peer", maxTime: 1.1}: "| 0.50x time (0.11 to 1.00) | at most 1.1x | yes |",
		{peer: "peer", maxTime: 0.4}: "| 0.50x time (0.11 to 1.00) | at most 0.4x | **no** |",
	} {
		assert.Contains(t, tableLines(row{contenders: []contender{{name: subject}, {name: "peer"}}, must: must}, rates, nil), want)
	}
}

func TestChoose(t *testing.T) {
	names := func(only string, quick bool) (names []string) {
		for _, r := range choose(rows, regexp.MustCompile("^One caller"), only, quick) {
			for _, c := range r.contenders {
				names = append(names, c.name)
			}
		}
		return names
	}
	assert.Equal(t, []string{subject, "lock-step", subject, "go-plugin"}, names("", true))
	assert.Equal(t, []string{"PHP-FPM"}, names("PHP-FPM", false))
}
