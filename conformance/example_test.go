package conformance_test

import (
	"context"
	"fmt"
	"log"
	"regexp"

	"github.com/wproto/wproto/conformance"
)

func ExampleRun() {
	report, err := conformance.Run(context.Background(), conformance.Options{
		Command: []string{"php", "workers/php/worker.php"},
		Run:     regexp.MustCompile("^tickets/empty-pipe$"), // without this, every case runs
	})
	if err != nil {
		log.Fatal(err)
	}
	for _, result := range report.Results {
		fmt.Println(result.Case.Name, result.Verdict)
	}
	fmt.Println(report.Judge(conformance.Policy{}).Passed())
	// Output:
	// tickets/empty-pipe pass
	// true
}
