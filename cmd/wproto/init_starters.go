package main

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/wproto/wproto/sdk"
)

const modulePath = "github.com/wproto/wproto"

// starter is the first worker in one language.
type starter struct {
	name, source string
	interpreter  string // empty for Go
	sdk          string // the directory of sdk.Sources to copy; empty for Go
}

var starters = map[string]starter{
	"php": {name: "worker.php", interpreter: "php", sdk: "php", source: `<?php

declare(strict_types=1);

require __DIR__ . '/wproto/autoload.php';

$worker = new Wproto\Worker();
$worker->handle('add', /** Adds two integers. */ fn (int $a, int $b): int => $a + $b);
$worker->run();
`},
	"python": {name: "worker.py", interpreter: "python3", sdk: "python/wproto", source: `from wproto import Worker

worker = Worker()


@worker.handle
def add(a: int, b: int) -> int:
    """Adds two integers."""
    return a + b


if __name__ == "__main__":
    worker.run()
`},
	"node": {
		name: "worker.mjs", interpreter: "node", sdk: "node/src",
		source: `import { Worker } from './wproto/index.js';

const worker = new Worker();
worker.handle('add', { doc: 'Adds two integers.', params: { a: 'integer', b: 'integer' } }, ({ a, b }) => a + b);
worker.run();
`,
	},
	"go": {name: "main.go", source: `// Command worker is a wproto worker.
package main

import (
	"context"

	worker "` + modulePath + `/sdk/go"
)

type addParams struct{ A, B int }

func main() {
	w := worker.New()
	worker.Handle(w, "add", func(_ context.Context, p addParams) (int, error) {
		return p.A + p.B, nil
	})
	w.Main()
}
`},
}

// files returns the worker and all that it needs.
func (s starter) files(clone string) (fileSet, error) {
	files := fileSet{s.name: []byte(s.source)}
	if s.sdk == "" {
		return files, files.addModule(clone)
	}
	return files, fs.WalkDir(sdk.Sources, s.sdk, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			files["wproto"+strings.TrimPrefix(path, s.sdk)], err = sdk.Sources.ReadFile(path)
		}
		return err
	})
}

// addModule adds a go.mod that takes wproto from a clone. With the clone's requirements and sums, it builds as it is.
func (f fileSet) addModule(clone string) error {
	const cure = "a Go worker needs wproto's source: name a clone with --clone DIR"
	if clone == "" {
		_, here, _, _ := runtime.Caller(0)
		if !filepath.IsAbs(here) { // built with -trimpath
			return errors.New(cure)
		}
		clone = filepath.Join(here, "../../..")
	}
	clone, err := filepath.Abs(clone)
	if err != nil {
		return err
	}
	for _, name := range []string{"go.mod", "go.sum"} {
		f[name], err = os.ReadFile(filepath.Join(clone, name))
		if err != nil {
			return fmt.Errorf("%s (%w)", cure, err)
		}
	}
	_, requirements, ok := strings.Cut(string(f["go.mod"]), "module "+modulePath+"\n")
	if !ok {
		return fmt.Errorf("%s (%s holds another module)", cure, clone)
	}
	f["go.mod"] = fmt.Appendf(nil, "module worker\n%s\nrequire %s v0.0.0\n\nreplace %[2]s => %q\n", requirements, modulePath, clone)
	return nil
}
