package worker_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/wproto/wproto"
	worker "github.com/wproto/wproto/sdk/go"
)

func ExampleHandle() {
	w := worker.New()
	worker.Handle(w, "add", func(_ context.Context, p struct{ A, B int }) (int, error) { return p.A + p.B, nil })

	// A program would end with w.Main(). A test can call the handlers with no process.
	ctx := context.Background()
	fmt.Println(wproto.Call[int](ctx, w, "add", map[string]int{"a": 2, "b": 3}))
	fmt.Println(wproto.Call[int](ctx, w, "add", []int{4, 5}))
	// Output:
	// 5 <nil>
	// 9 <nil>
}

func ExampleHandleStream() {
	w := worker.New()
	worker.HandleStream(w, "words", func(_ context.Context, p struct{ Text string }, send func(string) error) error {
		for word := range strings.FieldsSeq(p.Text) {
			if err := send(word); err != nil {
				return err
			}
		}
		return nil
	})

	for word, err := range wproto.Stream[string](context.Background(), w, "words", []string{"one by one"}) {
		fmt.Println(word, err)
	}
	// Output:
	// one <nil>
	// by <nil>
	// one <nil>
}

func ExampleHost() {
	w := worker.New()
	worker.Handle(w, "factorial", func(ctx context.Context, p struct{ N int }) (int, error) {
		if p.N <= 1 {
			return 1, nil
		}
		rest, err := wproto.Call[int](ctx, worker.Host(ctx), "factorial", []int{p.N - 1})
		return p.N * rest, err
	})

	fmt.Println(wproto.Call[int](context.Background(), w, "factorial", []int{4}))
	// Output: 24 <nil>
}
