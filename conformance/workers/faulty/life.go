package main

import (
	"bufio"
	"fmt"
	"os"
	"slices"
	"syscall"
)

// These are set by the handshake, before any job is queued.
var (
	limits  = map[string]int64{"line": 64 << 20, "depth": 512, "blob": 1 << 30}
	has     = map[string]bool{}
	args    any
	greeted bool
)

func handshake(m *message) {
	params, _ := m.params.(object)
	version := integer(params["protocol"])
	if version < 1 && !on("INIT-2/any-protocol") || version > 1 && on("INIT-1/refuses-newer") {
		reply(m, nil, &failure{code: -32042, text: "unsupported protocol version"}, false).send()
		os.Exit(pick(on("INIT-2/wrong-status"), 1, 76))
	}
	args = pick(on("INIT-1/loses-args"), nil, params["args"])
	if options, _ := args.(object); options["fail"] != nil && !on("INIT-3/hides-failure") {
		reply(m, nil, &failure{code: -32041, text: fmt.Sprint("start-up failed: ", options["fail"])}, false).send()
		os.Exit(pick(on("INIT-3/wrong-status"), 1, 78))
	}
	given, _ := params["limits"].(object)
	for name := range limits {
		if n := integer(given[name]); n > 0 {
			limits[name] = n
		}
	}

	inodes, _ := params["inodes"].(object)
	isOurs := func(fd int) bool {
		var stat syscall.Stat_t
		return syscall.Fstat(fd, &stat) == nil && int(stat.Mode&syscall.S_IFMT) == pick(fd == 6, syscall.S_IFSOCK, syscall.S_IFIFO) &&
			(inodes[fmt.Sprint(fd)] == fmt.Sprint(stat.Ino) || fd > 2 && on("PIPE-1/ignores-inodes"))
	}
	offered, _ := params["capabilities"].([]any)
	listed := []any{}
	for _, name := range []string{"pipes", "tickets", "cancel", "items", "progress", "log", "output", "blobs", "nested", "bulk", "started", "pool", "stored"} {
		usable := slices.Contains(offered, any(name)) || name == "cancel" && on("INIT-9/lists-unoffered")
		switch name {
		case "started", "pool", "stored":
			usable = usable && manner(name)
		case "pipes":
			usable = usable && (isOurs(4) && isOurs(5) || on("PIPE-1/assumes-descriptors"))
		case "tickets":
			usable = usable && (isOurs(3) || on("PIPE-1/assumes-descriptors"))
		case "bulk":
			usable = usable && (has["pipes"] || on("BULK-1/without-pipes")) && (has["blobs"] || on("BULK-1/without-blobs")) &&
				(isOurs(6) || on("BULK-1/ignores-inode"))
		case "output":
			usable = usable && (has["pipes"] || on("OUTP-1/without-pipes")) && (isOurs(1) && isOurs(2) || on("OUTP-1/ignores-inodes"))
		}
		if has[name] = usable; usable {
			listed = append(listed, name)
		}
	}
	if slices.ContainsFunc(offered, func(name any) bool {
		_, known := has[fmt.Sprint(name)]
		return !known && on("INIT-4/refuses-unknown-capability")
	}) {
		os.Exit(76)
	}
	if on("INIT-1/never-answers") {
		return
	}
	greeted = true
	welcome := object{"protocol": pick(on("INIT-1/wrong-version"), 2, 1), "pid": os.Getpid(), "concurrency": 1, "capabilities": listed}
	frame{}.send()
	reply(m, welcome, nil, false).send()
	if has["bulk"] && !on("BULK-2/lists-and-lacks") {
		socket = os.NewFile(6, "bulk")
	}
	if has["pipes"] {
		input = bufio.NewReader(os.NewFile(4, "wire"))
		if !on("PIPE-2/stays-on-stdout") {
			output = os.NewFile(5, "wire")
		}
	}
}

func runShutdownCode() {
	options, _ := args.(object)
	path, wanted := options["shutdown_file"].(string)
	if !wanted {
		return
	}
	err := appendLine(path, "shutdown")
	if err != nil {
		os.Exit(70)
	}
}

func shutDown() {
	runShutdownCode()
	if on("JOB-8/lingers") {
		await(func() bool { return terminated })
	}
	os.Exit(pick(on("JOB-8/wrong-status"), 1, 0))
}
