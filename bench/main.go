// Bench measures wproto beside its peers and prints a Markdown table. Run it with "make bench", or
// from this directory. It exits non-zero when a job fails or returns a wrong result; a missed target
// only shows in the table.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"runtime/pprof"
	"slices"
	"time"
)

// rows is every workload, in the order of the table. Each family has a file.
var rows = slices.Concat(smallJobRows, curveRows, pacedRows, pythonRows, nodeRows, mapRows, phpPoolRows, channelRows, freshProcessRows, threadRows, commandRows, clusterRows, matrixRows, wayRows, nestedRows)

func main() {
	log.SetFlags(0)
	serveIfWorker()
	if err := run(context.Background()); err != nil {
		log.Fatal("bench: ", err)
	}
}

func run(ctx context.Context) error {
	var p plan
	flag.IntVar(&p.rounds, "rounds", 9, "how many times each contender is measured")
	flag.DurationVar(&p.length, "time", 250*time.Millisecond, "how long one measurement lasts")
	pattern := flag.String("rows", "", "run the rows whose names match this `regexp`, in any case")
	quick := flag.Bool("quick", false, "run only wproto and the peer that the target refers to, and skip the memory run")
	only := flag.String("contender", "", "run only the contender with this `name`")
	profile := flag.String("cpuprofile", "", "run only -contender (default wproto), and write the host's CPU profile to `file`")
	flag.Parse()
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	}
	if p.rounds < 1 || p.length <= 0 {
		return errors.New("-rounds and -time must be positive")
	}
	if *profile != "" && *only == "" {
		*only = subject
	}
	names, err := regexp.Compile("(?i)" + *pattern)
	if err != nil {
		return fmt.Errorf("-rows: %w", err)
	}
	chosen := choose(rows, names, *only, *quick)
	chosenChecks := chooseChecks(names, *only)
	if len(chosen)+len(chosenChecks) == 0 {
		return fmt.Errorf("nothing matches -rows %q and -contender %q", *pattern, *only)
	}

	if *profile != "" {
		f, err := os.Create(*profile)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := pprof.StartCPUProfile(f); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}

	fmt.Print(tableHead(p))
	for _, r := range chosen {
		results, err := p.measure(ctx, r)
		if err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
		var memory map[string]footprint
		if !*quick {
			memory, err = p.weigh(ctx, r)
			if err != nil {
				return fmt.Errorf("%s: %w", r.name, err)
			}
		}
		fmt.Print(tableLines(r, results, memory))
	}
	return printChecks(ctx, chosenChecks, p.rounds)
}
