package proc

import (
	"os"
	"strings"
)

// OnlyTransparentHugePages reports whether a process that asks for huge pages can get none but the transparent kind.
// The reserved kind can run out, and a fork that then writes to its memory is killed.
func OnlyTransparentHugePages() bool {
	for _, name := range []string{"nr_hugepages", "nr_overcommit_hugepages"} {
		if count, _ := os.ReadFile("/proc/sys/vm/" + name); strings.TrimSpace(string(count)) != "0" {
			return false
		}
	}
	return true
}
