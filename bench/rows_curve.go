package main

import (
	"fmt"
	"slices"
)

// curveCallers are the points of each load curve.
var curveCallers = [...]int{1, 2, 3, 4, 8, 16, 32, 256}

// curveMusts has the least ratio of rates at each point.
type curveMusts [len(curveCallers)]float64

var smallJobMusts = curveMusts{1.3, 1, 1, 1, 1.5, 1.5, 1.5, 2.5}

// curveRows have names such as "Curve, PHP, 8 callers".
var curveRows = slices.Concat(
	curve("PHP", 2, load.onPHP, smallJobMusts),
	curve("4 PHP workers", 4, load.onPHP, smallJobMusts),
	curve("Go", 2, load.onGo, everywhere(2)),
	curve("100 us jobs", 2, computing("100"), everywhere(0.95)),
	curve("1 ms jobs", 2, computing("1000"), everywhere(0.95)),
)

// curve compares the first two contenders at each point.
func curve(family string, workers int, contenders func(load) []contender, musts curveMusts) []row {
	var made []row
	for i, callers := range curveCallers {
		name := fmt.Sprintf("Curve, %s, %d caller", family, callers)
		if callers > 1 {
			name += "s"
		}
		pair := contenders(load{workers: workers, callers: callers})[:2]
		made = append(made, row{name, pair, target{peer: pair[1].name, minRate: musts[i]}})
	}
	return made
}

func everywhere(must float64) curveMusts {
	return curveMusts(slices.Repeat([]float64{must}, len(curveCallers)))
}

// computing has each job also use that many microseconds of a PHP worker's CPU time.
func computing(us string) func(load) []contender {
	return func(l load) []contender {
		return []contender{
			l.contender(subject, startWproto, "php", "php/wproto.php", us),
			l.contender(lockStep, startLockStep, "php", "php/lockstep.php", us),
		}
	}
}
