// Thumbnails scales images down in a pool of PHP workers. Run it from this directory:
//
//	go run . OUTDIR IMAGE...
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// request is a job's params. A []byte travels as a blob, and PHP gets it as a Wproto\Blob.
type request struct {
	Image []byte `json:"image"`
	Size  int    `json:"size"`
}

func main() {
	log.SetFlags(0)
	if len(os.Args) < 3 {
		log.Fatal("usage: thumbnails OUTDIR IMAGE...")
	}
	if err := thumbnails(context.Background(), os.Args[1], os.Args[2:]); err != nil {
		log.Fatal(err)
	}
}

func thumbnails(ctx context.Context, dir string, paths []string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "worker.php"}})
	if err != nil {
		return err
	}
	defer pool.Close()

	// Map draws on this as workers come free, so only a few images are in memory at a time.
	var readErr error
	requests := func(yield func(request) bool) {
		for _, path := range paths {
			var image []byte
			if image, readErr = os.ReadFile(path); readErr != nil || !yield(request{image, 128}) {
				return
			}
		}
	}
	i := 0
	written := map[string]bool{}
	for png, err := range wproto.Map[[]byte](ctx, pool, "thumbnail", requests, wproto.WithWindow(16)) {
		if err != nil {
			return fmt.Errorf("%q: %w", paths[i], err)
		}
		out := filepath.Join(dir, filepath.Base(paths[i])+".png")
		if written[out] {
			return fmt.Errorf("%q: an earlier image has the same name", paths[i])
		}
		written[out] = true
		if err := os.WriteFile(out, png, 0o644); err != nil {
			return err
		}
		i++
	}
	return readErr
}
