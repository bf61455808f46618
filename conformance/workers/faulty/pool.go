package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"golang.org/x/sys/unix"
)

// child is the process of the running job, if it has one. It is under mu.
var child *os.Process

// perform runs a job. Only a command, or a job that is announced, gets a process of its own.
func perform(m *message) (any, *failure) {
	if has["stored"] && !on("STORE-1/never-says") || on("STORE-1/says-unasked") {
		sendOrDelay(on("STORE-1/after-reply"), func() { notify("rpc.stored", object{"id": m.id}) })
	}
	switch {
	case has["pool"] && m.method == "rpc.run":
		return nil, m.command()
	case m.announced():
		return m.isolated()
	}
	return call(m)
}

func (m *message) announced() bool {
	return (m.meta["watch"] == true || on("START-1/announces-all")) && !on("START-1/lists-and-lacks") &&
		(has["started"] || has["pool"] || on("START-1/announces-unasked"))
}

// isolated has another copy of this program run the job.
func (m *message) isolated() (any, *failure) {
	request, _ := json.Marshal(object{"jsonrpc": "2.0", "id": 1, "method": m.method, "params": m.params})
	var answer bytes.Buffer
	cmd := exec.Command(os.Args[0])
	cmd.Stdin, cmd.Stdout = bytes.NewReader(request), &answer
	bad := m.supervise(cmd)
	if bad != nil {
		return nil, bad
	}
	var reply struct {
		Result json.RawMessage
		Error  *struct {
			Code    int64
			Message string
		}
	}
	_ = json.Unmarshal(answer.Bytes(), &reply)
	if reply.Error != nil {
		return nil, &failure{code: reply.Error.Code, text: reply.Error.Message}
	}
	return reply.Result, nil
}

func (m *message) command() *failure {
	var params struct{ Args, Env []string }
	text, _ := json.Marshal(m.params)
	if json.Unmarshal(text, &params) != nil || len(params.Args) == 0 {
		return &failure{code: -32602, text: "invalid params"}
	}
	cmd := exec.Command(params.Args[0], params.Args[1:]...)
	cmd.Env = append(os.Environ(), pick(on("POOL-4/ignores-env"), nil, params.Env)...)
	return m.supervise(cmd)
}

// supervise runs a job's process to its end, and returns the error that this stands for.
func (m *message) supervise(cmd *exec.Cmd) *failure {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	err := cmd.Start()
	if err != nil {
		return &failure{code: -32057, text: err.Error()}
	}
	update(func() { child = cmd.Process })
	if m.announced() {
		notice := object{"id": m.id, "pid": pick(on("START-1/own-pid"), os.Getpid(), cmd.Process.Pid)}
		sendOrDelay(on("START-1/after-reply"), func() { notify("rpc.started", notice) })
	}
	_ = cmd.Wait()
	update(func() { child = nil })
	switch status := cmd.ProcessState.Sys().(syscall.WaitStatus); {
	case status.Signaled() && on("START-2/dies-too"):
		os.Exit(70)
	case status.Signaled():
		data := object{"signal": unix.SignalName(status.Signal()), "stderr": stderr.String()}
		return &failure{pick[int64](on("START-2/wrong-code"), -32000, -32050), "the process was killed", data}
	case status.ExitStatus() != 0 && !on("POOL-4/ignores-status"):
		return &failure{-32000, "the process failed", object{"exit_code": status.ExitStatus(), "stderr": stderr.String()}}
	}
	return nil
}

// steer acts on rpc.signal or rpc.resize.
func steer(m *message) (bad *failure) {
	params, _ := m.params.(object)
	unavailable := &failure{code: -32057, text: "not available"}
	if m.method == "rpc.resize" {
		return pick(params["workers"] == json.Number("1") || on("POOL-3/any-size"), nil, unavailable)
	}
	update(func() {
		switch {
		case child == nil || running.id != params["id"]:
			bad = pick(on("POOL-2/accepts-any-job"), nil, unavailable)
		case !on("POOL-2/sends-no-signal"):
			_ = child.Signal(unix.SignalNum(fmt.Sprint(params["signal"])))
		}
	})
	return bad
}

// relay sends what a job printed, once there is credit.
func (m *message) relay(stream, text string) {
	f, _ := encode(object{"method": "rpc.output", "params": object{"id": m.id, "stream": stream, "data": []byte(text)}}, has["blobs"])
	await(func() bool { return m.credit > 0 || ended || m.stopped() || on("POOL-1/ignores-credit") })
	update(func() { m.credit -= int64(len(f.line) + len(f.blobs)) })
	f.send()
}
