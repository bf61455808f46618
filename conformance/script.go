package conformance

import (
	"embed"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

//go:embed cases/*.txt
var scripts embed.FS

// Cases returns every case, by level and then by name. The caller owns the slice.
func Cases() []Case {
	cases := slices.Concat(streamCases(), lifeCases(), channelCases(), valueCases(), bulkCases(), poolCases(), untidyCases())
	files, _ := fs.Glob(scripts, "cases/*.txt") // embedded, so these cannot fail
	for _, file := range files {
		text, _ := scripts.ReadFile(file)
		for _, script := range strings.Split("\n"+string(text), "\n=== ")[1:] {
			cases = append(cases, parseCase(strings.TrimSuffix(path.Base(file), ".txt"), script))
		}
	}
	for i := range cases {
		cases[i].Needs = neverNull(cases[i].Needs)
	}
	slices.SortFunc(cases, func(a, b Case) int {
		if by := slices.Index(levels, a.Level) - slices.Index(levels, b.Level); by != 0 {
			return by
		}
		return strings.Compare(a.Name, b.Name)
	})
	return cases
}

// steps are the words that start a line in a case file. cases/README.md describes them.
var steps = map[string]func(s *session, arg string){
	"per":       func(s *session, arg string) { s.clause = strings.Fields(arg)[0] },
	"uses":      (*session).uses,
	"hello":     (*session).hello,
	"-->":       func(s *session, arg string) { s.send(arg) },
	"<--":       func(s *session, arg string) { s.expect(strings.Split(arg, "\n")...) },
	"may":       (*session).may,
	"raw":       func(s *session, arg string) { s.raw(must(strconv.Unquote(arg))) },
	"bulk":      func(s *session, arg string) { s.bulk(must(strconv.Unquote(arg))) },
	"close":     func(s *session, _ string) { s.closeInput() },
	"exit":      func(s *session, arg string) { s.exits(must(strconv.Atoi(arg))) },
	"ticket":    func(s *session, arg string) { s.ticket(must(strconv.ParseUint(arg, 10, 64))) },
	"take-back": (*session).takeBack,
	"started":   func(s *session, arg string) { s.awaitRecords(must(strconv.Atoi(arg))) },
	"recorded":  (*session).expectRecords,
	"call": func(s *session, arg string) {
		method, rest, _ := strings.Cut(arg, " ")
		params, want, _ := strings.Cut(rest, " = ")
		s.call(method, params, want)
	},
}

var repetition = regexp.MustCompile(`\$\{(.+?)\*(\d+)\}`)

// parseCase panics on a mistake, since the files are part of the program.
func parseCase(group, script string) Case {
	lines := strings.Split(strings.TrimSpace(script), "\n")
	header := strings.Fields(lines[0])
	c := Case{Name: group + "/" + header[0], Level: Level(header[1]), Needs: header[2:]}
	var words, args []string
	for _, line := range lines[1:] {
		word, arg, _ := strings.Cut(line, " ")
		switch {
		case word == "#":
			c.Doc = strings.TrimSpace(c.Doc + " " + arg)
		case word == "and":
			args[len(args)-1] += "\n" + arg
		case steps[word] == nil:
			panic(fmt.Sprintf("conformance: %s: unknown step %q", c.Name, line))
		default:
			words, args = append(words, word), append(args, arg)
		}
		if word == "per" {
			c.Clauses = append(c.Clauses, slices.DeleteFunc(strings.Fields(arg), func(id string) bool { return slices.Contains(c.Clauses, id) })...)
		}
	}
	c.play = func(s *session) {
		for i, word := range words {
			arg := repetition.ReplaceAllStringFunc(args[i], func(found string) string {
				parts := repetition.FindStringSubmatch(found)
				return strings.Repeat(parts[1], must(strconv.Atoi(parts[2])))
			})
			for n, id := range slices.Backward(s.asked) {
				arg = strings.ReplaceAll(arg, fmt.Sprint("$ID", n+1), fmt.Sprint(id))
			}
			steps[word](s, strings.ReplaceAll(arg, "$FILE", quote(s.file)))
		}
	}
	return c
}

func must[T any](value T, err error) T {
	if err != nil {
		panic("conformance: a mistake in a case file: " + err.Error())
	}
	return value
}
