package wproto_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"

	"github.com/wproto/wproto"
	worker "github.com/wproto/wproto/sdk/go"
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

func ExampleMapUnordered() {
	w, release := &worker.Worker{Concurrency: 2}, make(chan struct{})
	worker.Handle(w, "cook", func(_ context.Context, p struct{ Dish string }) (string, error) {
		if p.Dish == "stew" {
			<-release
		}
		return p.Dish, nil
	})

	dishes := [][]string{{"stew"}, {"salad"}}
	for done, err := range wproto.MapUnordered[string](context.Background(), w, "cook", slices.Values(dishes)) {
		fmt.Println(done.Index, done.Result, err)
		if done.Result == "salad" {
			close(release)
		}
	}
	// Output:
	// 1 salad <nil>
	// 0 stew <nil>
}
