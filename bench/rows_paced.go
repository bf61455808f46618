package main

import "time"

// trickle leaves the workers idle between jobs, so its row shows what waking them, or polling, costs.
var trickle = load{workers: 2, callers: 1, interval: time.Millisecond}

var pacedRows = []row{{
	name:       "Paced 1,000 jobs/s, 2 PHP workers",
	contenders: trickle.onPHP()[:2],
	must:       target{peer: lockStep, maxCost: 1.5},
}}
