package conformance_test

import (
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/conformance"
)

// specClauses returns the text of each clause in the specification, by id.
func specClauses(t *testing.T) map[string]string {
	spec, err := os.ReadFile("../docs/spec.md")
	require.NoError(t, err)
	clauses := map[string]string{}
	for _, found := range regexp.MustCompile(`(?m)^- \*\*([A-Z]+-\d+)\*\*(.*(?:\n  .*)*)`).FindAllStringSubmatch(string(spec), -1) {
		require.NotContains(t, clauses, found[1], "an id is used twice")
		clauses[found[1]] = strings.Join(strings.Fields(found[2]), " ")
	}
	require.NotEmpty(t, clauses)
	return clauses
}

// citedBySpawnerTests returns the ids in the comments of the spawner's tests that are in a series of the specification.
func citedBySpawnerTests(t *testing.T, clauses map[string]string) map[string]bool {
	files, err := filepath.Glob("../spawner/*_test.go")
	require.NoError(t, err)
	cited := map[string]bool{}
	for _, name := range files {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ParseComments)
		require.NoError(t, err)
		for _, comment := range file.Comments {
			for _, found := range regexp.MustCompile(`\b([A-Z]+)-\d+\b`).FindAllStringSubmatch(comment.Text(), -1) {
				if clauses[found[1]+"-1"] != "" {
					cited[found[0]] = true
				}
			}
		}
	}
	return cited
}

func TestEveryMustIsCitedAndEveryCitationExists(t *testing.T) {
	clauses := specClauses(t)
	byHost, byCase := citedBySpawnerTests(t, clauses), map[string]bool{}
	for id := range byHost {
		assert.NotEmpty(t, clauses[id], "a test of the spawner cites %s, which the specification lacks", id)
	}
	for _, c := range conformance.Cases() {
		for _, id := range c.Clauses {
			byCase[id] = true
			assert.NotEmpty(t, clauses[id], "%s cites %s, which the specification lacks", c.Name, id)
		}
	}
	for id, text := range clauses {
		switch {
		case strings.Contains(text, "host MUST"):
			assert.True(t, byHost[id], "no test of the spawner cites %s", id)
		case strings.Contains(text, "MUST"):
			assert.True(t, byCase[id], "no case cites %s", id)
		}
	}
}

func TestEveryCapabilityIsSpecifiedAndHasACase(t *testing.T) {
	codes, err := os.ReadFile("../protocol/codes.go")
	require.NoError(t, err)
	var known []string
	for _, found := range regexp.MustCompile(`\bCap\w+ += "(\w+)"`).FindAllStringSubmatch(string(codes), -1) {
		known = append(known, found[1])
	}
	require.NotEmpty(t, known)

	spec, err := os.ReadFile("../docs/spec.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(spec), "### Capabilities\n")
	table, _, _ = strings.Cut(table, "\n## ")
	var specified []string
	for _, found := range regexp.MustCompile("(?m)(?:^\\||`,) `(\\w+)").FindAllStringSubmatch(table, -1) {
		specified = append(specified, found[1])
	}
	assert.ElementsMatch(t, known, specified)

	var needed []string
	for _, c := range conformance.Cases() {
		needed = append(needed, c.Needs...)
	}
	slices.Sort(needed)
	assert.ElementsMatch(t, known, slices.Compact(needed))
}

func TestEachCaseIsNamedOnceAndDescribed(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range conformance.Cases() {
		assert.False(t, seen[c.Name], "%s is defined twice", c.Name)
		seen[c.Name] = true
		assert.NotEmpty(t, c.Doc, c.Name)
		assert.NotEmpty(t, c.Clauses, c.Name)
		assert.Contains(t, []conformance.Level{conformance.Plain, conformance.Core, conformance.Full}, c.Level, c.Name)
		assert.Equal(t, c.Level == conformance.Full, len(c.Needs) > 0, "%s: only the full level needs capabilities", c.Name)
	}
}
