package main

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"syscall"
	"time"
)

// optionalMethods are like methods, but a test worker may lack them.
var optionalMethods = map[string]string{
	"fork": "", "inherited": "", "quit": "", "chdir": "path:text", "cwd": "", "close_streams": "", "leave": "ms:int",
	"reuse": "count:int", "nest_item": "depth:int", "nest_log": "depth:int", "nest_error": "depth:int",
}

var (
	home, _       = os.Getwd()
	streamsClosed bool
	leftWork      bool // a job has left work behind
)

// callOptional runs one of optionalMethods.
func (m *message) callOptional(p object) (any, *failure) {
	levels, _ := p["depth"].(int64)
	nested := pick[any](levels > 0, nest(levels), math.NaN())
	switch m.method {
	case "fork":
		return m.fork(), nil
	case "inherited":
		return inherited(), nil
	case "quit":
		return quit()
	case "chdir":
		_ = os.Chdir(p["path"].(string))
		tidy(on("PROC-4/stays"), func() { _ = os.Chdir(home) })
	case "cwd":
		dir, _ := os.Getwd()
		return dir, nil
	case "close_streams":
		streamsClosed = true
		tidy(on("PROC-5/stays-closed") || on("PROC-5/prints-nowhere"), func() { streamsClosed = false })
	case "leave":
		leftWork = true
		time.AfterFunc(time.Duration(p["ms"].(int64))*time.Millisecond, func() { update(leftWorkFails) })
	case "reuse":
		return m.reuse(p["count"].(int64))
	case "nest_item":
		return produce(m, func(i int64) (any, bool) { return nested, i == 0 })
	case "nest_log":
		fields, fits := aside(object{"value": nested}, object{"value": "(cannot be sent)"})
		if !fits && on("LIM-5/fails-job") {
			return nil, &failure{code: -32044, text: "the fields cannot be sent"}
		}
		m.note("log", object{"level": "error", "message": "nested", "fields": fields})
	case "nest_error":
		details, fits := aside(nested, "(cannot be sent)")
		code := pick[int64](!fits && on("LIM-5/fails-job"), -32044, -32000)
		return nil, &failure{code, "nested", object{"type": "Failure", "details": details}}
	}
	return nil, nil
}

// aside returns log fields or error details, or else a description in their place.
func aside(value, description any) (_ any, fits bool) {
	_, err := json.Marshal(value)
	limit := limits["depth"] - pick[int64](on("LIM-5/counts-envelope"), 2, 0)
	fits = err == nil && (depth(value) <= limit || on("LIM-5/no-depth-limit"))
	return pick(fits, value, description), fits
}

// tidy undoes what a job changed, or has the worker retire.
func tidy(neglect bool, restore func()) {
	switch {
	case neglect:
	case manner("retires"):
		update(func() { retiring = true })
	default:
		restore()
	}
}

// fork does what the children would, since Go cannot fork.
func (m *message) fork() string {
	if on("PROC-1/child-answers") {
		reply(m, "child", nil, false).send()
	}
	if on("PROC-1/child-runs-hooks") {
		runShutdownCode()
	}
	return "parent"
}

func inherited() []any {
	found := []any{}
	for fd := 3; fd <= 6; fd++ {
		if !on("PROC-2/leaks-wire") && (fd != 6 || !on("PROC-2/leaks-socket")) {
			syscall.CloseOnExec(fd)
		}
		if exec.Command("sh", "-c", `test -e /dev/fd/"$0"`, strconv.Itoa(fd)).Run() == nil {
			found = append(found, fd)
		}
	}
	return found
}

func quit() (any, *failure) {
	switch {
	case on("PROC-3/hangs"):
		time.Sleep(time.Hour)
	case on("PROC-3/completes"):
		return nil, nil
	case on("PROC-3/says-not-started"):
		return nil, notStarted
	case manner("exits"):
		os.Exit(3)
	}
	return nil, raise("the handler exited", 0, false)
}

// leftWorkFails is called under mu.
func leftWorkFails() {
	if manner("exits") && running == nil && len(queue) == 0 {
		os.Exit(0)
	}
	retiring = manner("retires")
}

// blameLeftWork returns the error of a job that has run. These faults depend on no timer, so they always show.
func blameLeftWork(m *message, bad *failure) *failure {
	if !leftWork || m.method == "leave" {
		return bad
	}
	switch {
	case on("PROC-6/fails-next-job"):
		return raise("left behind", 0, false)
	case on("PROC-6/dies"):
		os.Exit(1)
	case on("STOP-6/exits-with-ticket"):
		os.Exit(0)
	case on("STOP-6/does-not-say"):
		return notStarted
	}
	return bad
}

func (m *message) reuse(count int64) (any, *failure) {
	buffer := make([]byte, 3)
	return produce(m, func(i int64) (any, bool) {
		if i == count {
			return nil, false
		}
		copy(buffer, []byte{byte(i), byte(i), byte(i)})
		return pick(on("ITEM-9/keeps-buffer"), buffer, slices.Clone(buffer)), true
	})
}
