package docstest

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

var (
	fence       = regexp.MustCompile("(?ms)(?:`([\\w.]+)`:\n\n)?(^<!-- not run: [^\n]+ -->\n)?^```(\\w*)\n(.*?)^```$")
	link        = regexp.MustCompile(`\]\(([^):\s]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// A block is fenced code. It has a file if the text before it ends with that name and a colon.
type block struct {
	file, language, code string
	notRun               bool
}

func pages(t *testing.T) (all []string) {
	for _, pattern := range []string{"README.md", "docs/*.md", "examples/*/README.md"} {
		found, err := filepath.Glob(testkit.Path(pattern))
		require.NoError(t, err)
		require.NotEmpty(t, found, pattern)
		all = append(all, found...)
	}
	return all
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

func blocks(t *testing.T, page string) (all []block) {
	for _, m := range fence.FindAllStringSubmatch(read(t, page), -1) {
		all = append(all, block{file: m[1], notRun: m[2] != "", language: m[3], code: m[4]})
	}
	return all
}

// captures returns the first group of each match.
func captures(pattern *regexp.Regexp, text string) (all []string) {
	for _, m := range pattern.FindAllStringSubmatch(text, -1) {
		all = append(all, m[1])
	}
	return all
}

func prose(t *testing.T, page string) string { return fence.ReplaceAllString(read(t, page), "") }

func anchors(t *testing.T, page string) (all []string) {
	for _, title := range captures(heading, prose(t, page)) {
		all = append(all, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-"))
	}
	return all
}

func TestLinksResolve(t *testing.T) {
	for _, page := range pages(t) {
		for _, target := range captures(link, prose(t, page)) {
			file, anchor, _ := strings.Cut(target, "#")
			path := page
			if file != "" {
				path = filepath.Join(filepath.Dir(page), file)
			}
			_, err := os.Stat(path)
			if assert.NoError(t, err, page) && anchor != "" {
				assert.Contains(t, anchors(t, path), anchor, "%s links to %s", page, target)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	readme := testkit.Path("README.md")
	links := captures(link, prose(t, readme))
	for _, page := range pages(t) {
		if page != readme {
			assert.Contains(t, links, strings.TrimPrefix(page, filepath.Dir(readme)+"/"))
		}
	}
}
