package wproto_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

func ExampleStream() {
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "conformance/workers/php/worker.php"}})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	for n, err := range wproto.Stream[int](ctx, pool, "count", map[string]int{"to": 1_000_000_000}) {
		if err != nil || n == 3 {
			break // which cancels the job
		}
		fmt.Println(n)
	}
	fmt.Println(wproto.Call[[]int](ctx, pool, "count", map[string]int{"to": 3}))
	// Output:
	// 0
	// 1
	// 2
	// [0 1 2] <nil>
}
