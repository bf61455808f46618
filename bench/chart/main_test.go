package main

import (
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChart(t *testing.T) {
	groups, err := parse(`| Workload | Contender | Jobs/s | µs/job | Ratio | Must | Met |
|---|---|--:|--:|---|---|---|
| Small jobs, 2 PHP workers, 256 callers | wproto | 2000 | 500.0 |  |  |  |
|  | a <peer> | 1000 | 1000.0 | 2.00x rate (1.90 to 2.10) | at least 2x | yes |
| Another row | wproto | 7 | 1.0 |  |  |  |
|  | its peer | 7 | 1.0 |  |  |  |
`)
	require.NoError(t, err)
	var svg struct {
		Texts []string `xml:"text"`
		Bars  []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	require.NoError(t, xml.Unmarshal([]byte(draw(groups)), &svg))
	require.Equal(t, []string{"Small jobs, 2 PHP workers, 256 callers", "wproto", "2,000", "a <peer>", "1,000"}, svg.Texts[1:])
	require.Equal(t, svg.Bars[0].Width, 2*svg.Bars[1].Width)
}

func TestBadInput(t *testing.T) {
	_, err := parse("no table\n")
	require.ErrorContains(t, err, "no headline row")
	_, err = parse("| Small jobs, 2 Go workers, 256 callers | wproto | fast | |\n")
	require.ErrorContains(t, err, "no rate")
}
