package wproto_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/wproto/wproto"
	worker "github.com/wproto/wproto/sdk/go"
	"github.com/wproto/wproto/spawner"
)

func ExampleSubmit() {
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "conformance/workers/php/worker.php"}})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	job, err := wproto.Submit(ctx, pool, "subtract", []int{42, 23}, wproto.WithTimeout(time.Minute))
	if err != nil {
		fmt.Println(err) // the job will never run
		return
	}
	// The caller is free until it wants the result.
	fmt.Println(wproto.Result[int](ctx, job))
	fmt.Println(job.Status())
	// Output:
	// 19 <nil>
	// completed
}

func ExampleJob_Cancel() {
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "conformance/workers/php/worker.php"}})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	job, err := wproto.Submit(ctx, pool, "sleep", []int{60_000})
	if err != nil {
		fmt.Println(err)
		return
	}
	job.Cancel() // returns at once; the outcome comes when the job has stopped
	outcome, err := job.Wait(ctx)
	fmt.Println(outcome.Status(), err)
	// Output: cancelled <nil>
}

func ExampleWithTimeout() {
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{Command: []string{"php", "conformance/workers/php/worker.php"}})
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	_, err = wproto.Call[any](ctx, pool, "sleep", []int{60_000}, wproto.WithTimeout(20*time.Millisecond))
	fmt.Println(errors.Is(err, wproto.ErrTimeout))
	// Output: true
}

func ExampleRetry() {
	// Any Runner will do. This one calls its handlers in this process.
	w := worker.New()
	worker.Handle(w, "fetch", func(ctx context.Context, _ struct{}) (string, error) {
		attempt := worker.JobFrom(ctx).Attempt
		if attempt < 3 {
			return "", errors.New("the server is busy")
		}
		return fmt.Sprint("fetched on try ", attempt), nil
	})

	patient := wproto.Retry(w, wproto.RetryPolicy{Attempts: 5, Backoff: time.Millisecond})
	fmt.Println(wproto.Call[string](context.Background(), patient, "fetch", nil))
	// Output: fetched on try 3 <nil>
}

func ExampleCommand() {
	ctx := context.Background()
	pool, err := spawner.NewPool(ctx, spawner.Config{}) // commands need no worker
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()

	command := wproto.Command{Args: []string{"sort"}, Stdin: []byte("pear\napple\n")}
	job, err := wproto.Submit(ctx, pool, wproto.RunCommand, command, wproto.CaptureOutput())
	if err == nil {
		err = wproto.WaitAll(ctx, job)
	}
	if err != nil {
		fmt.Println(err)
		return
	}
	stdout, _ := job.Output()
	fmt.Printf("%s%s\n", stdout, job.Status())
	// Output:
	// apple
	// pear
	// completed
}
