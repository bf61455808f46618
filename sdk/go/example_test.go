package worker_test

import (
	"context"
	"errors"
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

func ExampleError() {
	w := worker.New()
	worker.Handle(w, "withdraw", func(context.Context, struct{ Amount int }) (int, error) {
		return 0, &worker.Error{Err: errors.New("not enough money"), Code: 402, Details: map[string]int{"balance": 30}, Permanent: true}
	})

	_, err := wproto.Call[int](context.Background(), w, "withdraw", []int{50})
	if e, ok := errors.AsType[*wproto.Error](err); ok {
		fmt.Println(e.Code, e.Message, e.Details, e.Permanent)
	}
	// Output: 402 not enough money {"balance":30} true
}

func ExampleProgress() {
	w := worker.New()
	worker.Handle(w, "import", func(ctx context.Context, _ struct{}) (string, error) {
		worker.Progress(ctx, 40, 40, "rows")
		return "imported", nil
	})

	show := wproto.OnProgress(func(p wproto.Progress) { fmt.Println(p.Done, "of", p.Total, p.Message) })
	fmt.Println(wproto.Call[string](context.Background(), w, "import", nil, show))
	// Output:
	// 40 of 40 rows
	// imported <nil>
}

func ExampleLogger() {
	w := worker.New()
	worker.Handle(w, "import", func(ctx context.Context, _ struct{}) (string, error) {
		worker.Logger(ctx).Warn("row skipped", "row", 7)
		return "imported", nil
	})

	// Without OnLog, a pool's logger gets the record.
	show := wproto.OnLog(func(r wproto.Record) { fmt.Println(r.Level, r.Message, r.Fields) })
	fmt.Println(wproto.Call[string](context.Background(), w, "import", nil, show))
	// Output:
	// warn row skipped {"row":7}
	// imported <nil>
}

func ExampleWorker_hooks() {
	w := worker.New()
	w.BeforeJob = func(ctx context.Context) error {
		fmt.Println("begin for", worker.JobFrom(ctx).Tag)
		return nil
	}
	w.AfterJob = func(context.Context) error {
		fmt.Println("reset")
		return nil
	}
	worker.Handle(w, "ping", func(context.Context, struct{}) (string, error) { return "pong", nil })

	fmt.Println(wproto.Call[string](context.Background(), w, "ping", nil, wproto.WithLabels("", "tenant-7")))
	// Output:
	// begin for tenant-7
	// reset
	// pong <nil>
}
