// Export streams a SQLite table from a PHP worker and prints it as CSV. Run it from this directory:
//
//	go run . DATABASE TABLE
package main

import (
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 3 {
		log.Fatal("usage: export DATABASE TABLE")
	}
	if err := export(context.Background(), os.Args[1], os.Args[2], os.Stdout, os.Stderr); err != nil {
		log.Fatal(err)
	}
}

func export(ctx context.Context, database, table string, out, status io.Writer) error {
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "worker.php"}, Workers: 1})
	if err != nil {
		return err
	}
	defer pool.Close()

	report := wproto.OnProgress(func(p wproto.Progress) {
		fmt.Fprintf(status, "%.0f of %.0f rows\n", p.Done, p.Total)
	})
	file := csv.NewWriter(out)
	for row, err := range wproto.Stream[[]string](ctx, pool, "export", []string{database, table}, report) {
		if err != nil {
			return err
		}
		// Leaving the loop cancels the job.
		if err := file.Write(row); err != nil {
			return err
		}
	}
	file.Flush()
	return file.Error()
}
