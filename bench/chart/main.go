// Chart reads the Markdown table that the benchmark prints, and writes its headline rows as an SVG bar chart.
package main

import (
	"errors"
	"fmt"
	"html"
	"io"
	"log"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

var headline = regexp.MustCompile(`^(Small jobs, 2 \w+ workers, 256 callers|A fresh PHP process per job, 2 at once)$`)

// The chart has a white background of its own, since no ink has enough contrast on both a light page and a dark one.
const (
	ours, theirs, ink     = "#2f81f7", "#9198a1", "#1f2328"
	width, left, barWidth = 760, 250, 430
	lineHeight            = 20
)

type bar struct {
	contender string
	rate      float64
}

type group struct {
	workload string
	bars     []bar
}

func main() {
	log.SetFlags(0)
	table, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	groups, err := parse(string(table))
	if err != nil {
		log.Fatal(err)
	}
	if _, err := fmt.Print(draw(groups)); err != nil {
		log.Fatal(err)
	}
}

// parse keeps the headline rows. A line with no workload belongs to the row above it.
func parse(table string) ([]group, error) {
	var groups []group
	keep := false
	for line := range strings.Lines(table) {
		cells := strings.Split(line, "|")
		if len(cells) < 5 {
			keep = false
			continue
		}
		if workload := strings.TrimSpace(cells[1]); workload != "" {
			if keep = headline.MatchString(workload); keep {
				groups = append(groups, group{workload: workload})
			}
		}
		if !keep {
			continue
		}
		rate, err := strconv.ParseFloat(strings.TrimSpace(cells[3]), 64)
		if err != nil || rate <= 0 {
			return nil, fmt.Errorf("no rate in the third column of %q", line)
		}
		last := &groups[len(groups)-1]
		last.bars = append(last.bars, bar{strings.TrimSpace(cells[2]), rate})
	}
	if groups == nil {
		return nil, errors.New("the input has no headline row: it must be the output of make bench")
	}
	return groups, nil
}

func draw(groups []group) string {
	var body strings.Builder
	numbers := message.NewPrinter(language.English)
	y := lineHeight
	for _, g := range groups {
		y += lineHeight * 3 / 2
		fmt.Fprintf(&body, `<text x="8" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(g.workload))
		var fastest float64
		for _, b := range g.bars {
			fastest = max(fastest, b.rate)
		}
		for _, b := range g.bars {
			y += lineHeight
			colour, length := theirs, barWidth*b.rate/fastest
			if b.contender == "wproto" {
				colour = ours
			}
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text>`, left-8, y, html.EscapeString(b.contender))
			fmt.Fprintf(&body, `<rect x="%d" y="%d" width="%.1f" height="15" fill="%s"/>`, left, y-12, length, colour)
			fmt.Fprintf(&body, `<text x="%.1f" y="%d">%s</text>`+"\n", left+length+6, y, numbers.Sprintf("%.0f", b.rate))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="14" fill="%s">
<path d="M0 0H%[1]dV%[2]dH0z" fill="white"/>
<text x="8" y="%[4]d">Jobs a second; longer is better. Each workload has its own scale.</text>
%[5]s</svg>
`, width, y+lineHeight, ink, lineHeight, body.String())
}
