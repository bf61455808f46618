package wproto_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

func ExampleCall() {
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "conformance/workers/php/worker.php"}})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	fmt.Println(wproto.Call[int](ctx, pool, "subtract", map[string]int{"minuend": 42, "subtrahend": 23}))

	_, err = wproto.Call[int](ctx, pool, "subtract", []int{42})
	if e, ok := errors.AsType[*wproto.Error](err); ok {
		fmt.Println(e.Status(), e.Param)
	}
	// Output:
	// 19 <nil>
	// failed subtrahend
}

func ExampleMap() {
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "conformance/workers/php/worker.php"}})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	params := [][]any{{"ab", 2}, {"cd", "many"}, {"ef", 3}}
	for text, err := range wproto.Map[string](ctx, pool, "repeat", slices.Values(params)) {
		fmt.Printf("%q %v\n", text, errors.Is(err, wproto.ErrInvalidParams))
	}
	// Output:
	// "abab" false
	// "" true
	// "efefef" false
}
