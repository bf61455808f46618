package docstest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/wproto/wproto"

var (
	prints   = regexp.MustCompile(`// prints: (.*)`)
	packages = map[string]string{
		"context": "context", "fmt": "fmt", "log": "log", "os": "os", "slices": "slices", "testing": "testing", "time": "time",
		"nats": "github.com/nats-io/nats.go", "wproto": module, "worker": module + "/sdk/go", "spawner": module + "/spawner",
		"cluster": module + "/spawner/cluster", "detached": module + "/spawner/detached", "conformance": module + "/conformance",
	}
)

// harness runs the fragments, each with a context and a real pool.
const harness = `
var fragments []func(context.Context, *spawner.Pool) error

func main() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "worker.php"}, Workers: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	for i, fragment := range fragments {
		if err := fragment(ctx, pool); err != nil {
			log.Fatalf("fragment %d: %v", i+1, err)
		}
	}
}
`

// goFile adds the package clause and the imports, which the manual leaves out.
func goFile(code string) string {
	head := "package main\n"
	for name, path := range packages {
		if regexp.MustCompile(`\b` + name + `\.[A-Z]`).MatchString(code) {
			head += fmt.Sprintf("import %s %q\n", name, path)
		}
	}
	return head + code
}

// runGo runs a page's fragments as one program.
func runGo(t *testing.T, dir string, fragments []string) {
	program := harness
	for _, code := range fragments {
		function := "func(ctx context.Context, pool *spawner.Pool) (err error) {{\n" + checked(t, code) + "\n}\nreturn nil\n}"
		program += "func init() { fragments = append(fragments, " + function + ") }\n"
	}
	write(t, dir, "fragments/main.go", goFile(program))
	lines := strings.Split(run(t, dir, "go run ./fragments"), "\n")
	assert.Subset(t, lines, captures(prints, program))
}

// checked adds the error checks that a fragment leaves out, and uses the variables that it only declares.
func checked(t *testing.T, code string) string {
	const head, check = "func() {\n", "; if err != nil { return err }"
	source, files := head+code+"}", token.NewFileSet()
	function, err := parser.ParseExprFrom(files, "", source, 0)
	require.NoError(t, err, code)
	var out strings.Builder
	done := len(head)
	insert := func(at token.Pos, text string) {
		offset := files.Position(at).Offset
		out.WriteString(source[done:offset] + text)
		done = offset
	}
	body := function.(*ast.FuncLit).Body
	for _, statement := range body.List {
		switch s := statement.(type) {
		case *ast.RangeStmt:
			insert(s.Body.Lbrace+1, check)
		case *ast.AssignStmt:
			insert(s.End(), check)
			for _, left := range s.Lhs {
				if name, ok := left.(*ast.Ident); ok && name.Name != "_" {
					insert(s.End(), "; _ = "+name.Name)
				}
			}
		}
	}
	insert(body.Rbrace, "")
	return out.String()
}
