package detached_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner/detached"
)

func ExampleStore_Start() {
	dir, err := os.MkdirTemp("", "jobs")
	if err != nil {
		log.Fatal(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	store, err := detached.Open(dir) // "" is the user's own store
	if err != nil {
		panic(err)
	}

	ctx := context.Background()
	req, err := wproto.NewRequest(wproto.RunCommand, wproto.Command{Args: []string{"echo", "backed up"}})
	if err != nil {
		panic(err)
	}
	job, err := store.Start(ctx, detached.Spec{Request: req})
	if err != nil {
		panic(err)
	}

	// This program could exit here. Any other that opens the store can go on with the id.
	job, err = store.Wait(ctx, job.ID)
	fmt.Println(job.Status, err)
	output, err := os.ReadFile(job.Log)
	fmt.Printf("%q %v\n", output, err)
	// Output:
	// completed <nil>
	// "backed up\n" <nil>
}
