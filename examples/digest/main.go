// Digest prints the SHA-256 of every regular file under a directory, as sha256sum would.
// A pool of PHP workers does the hashing. Run it from this directory:
//
//	go run . DIR
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// file is a job's params. Its fields bind by name to the parameters of the PHP handler.
type file struct {
	Path string `json:"path"`
}

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 {
		log.Fatal("usage: digest DIR")
	}
	if err := digest(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}

func digest(ctx context.Context, dir string) error {
	files, err := regularFiles(dir)
	if err != nil {
		return err
	}

	// By default a pool has one worker for each CPU.
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "worker.php"}})
	if err != nil {
		return err
	}
	defer pool.Close()

	// Map keeps every worker busy, and yields the results in the order of the input.
	i := 0
	for sum, err := range wproto.Map[string](ctx, pool, "digest", slices.Values(files)) {
		if err != nil {
			return fmt.Errorf("%q: %w", files[i].Path, err)
		}
		if _, err := fmt.Println(checksumLine(sum, files[i].Path)); err != nil {
			return err
		}
		i++
	}
	return nil
}
