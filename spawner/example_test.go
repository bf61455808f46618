package spawner_test

import (
	"context"
	"fmt"
	"log"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

func ExampleNewPool() {
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{
		Command: []string{"php", "worker.php"},
		Dir:     "../conformance/workers/php",
		Workers: 2,
	})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	job, err := wproto.Submit(ctx, pool, "subtract", []int{42, 23})
	if err == nil {
		err = pool.Shutdown(ctx) // lets the job finish
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	fmt.Println(wproto.Result[int](ctx, job))
	// Output: 19 <nil>
}
