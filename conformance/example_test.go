package conformance_test

import (
	"context"
	"fmt"
	"log"
	"regexp"
	"strings"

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

func ExampleReport_Judge() {
	report, err := conformance.Run(context.Background(), conformance.Options{
		Command: []string{"php", "workers/php/worker.php"},
		Run:     regexp.MustCompile("^jobs/ids$"),
	})
	if err != nil {
		log.Fatal(err)
	}
	known, err := conformance.ReadKnownFailures(strings.NewReader("jobs/ids # since mended"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(report.Judge(conformance.Policy{KnownFailures: known}).Problems())
	// Output: [jobs/ids passed, but is listed as a known failure]
}
