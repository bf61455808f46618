package detached_test

import (
	"context"
	"fmt"
	"os"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner/detached"
)

func ExampleStore_Start() {
	dir, err := os.MkdirTemp("", "jobs")
	check(err)
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := detached.Open(dir) // "" is the user's own store
	check(err)

	ctx := context.Background()
	req, err := wproto.NewRequest(wproto.RunCommand, wproto.Command{Args: []string{"echo", "backed up"}})
	check(err)
	job, err := store.Start(ctx, detached.Spec{Request: req})
	check(err)

	// This program could exit here. Any other that opens the store can go on with the id.
	job, err = store.Wait(ctx, job.ID)
	fmt.Println(job.Status, err)
	output, err := os.ReadFile(job.Log)
	fmt.Printf("%q %v\n", output, err)
	// Output:
	// completed <nil>
	// "backed up\n" <nil>
}

func ExampleStore_Cancel() {
	dir, err := os.MkdirTemp("", "jobs")
	check(err)
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := detached.Open(dir)
	check(err)

	ctx := context.Background()
	req, err := wproto.NewRequest(wproto.RunCommand, wproto.Command{Args: []string{"sleep", "60"}})
	check(err)
	_, err = store.Start(ctx, detached.Spec{Request: req})
	check(err)

	jobs, err := store.List()
	check(err)
	for _, job := range jobs {
		check(store.Cancel(ctx, job.ID))
		job, err = store.Wait(ctx, job.ID)
		fmt.Println(job.Program, job.Status, err)
	}
	// Output: sleep cancelled <nil>
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
