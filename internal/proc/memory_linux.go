package proc

import (
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// listEvery is how long a list of processes is used before it is made again.
const listEvery = 10 * time.Millisecond

// family is a process group's leader, its descendants, and the group's orphans.
type family struct {
	mu     sync.Mutex
	pids   []int
	listed time.Time
}

// Memory returns the resident bytes of the largest process in the family, or 0 if it is gone. A sum would count the
// pages that forks share once for each.
func (p *Process) Memory() (largest int64) {
	f := &p.sys.family
	f.mu.Lock()
	defer f.mu.Unlock()
	if time.Since(f.listed) >= listEvery {
		f.pids, f.listed = descendants(append(groupMembers(p.PID), p.PID)), time.Now()
	}
	for _, pid := range f.pids {
		statm, _ := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)) // one that has gone holds nothing
		var size, resident int64
		_, _ = fmt.Sscan(string(statm), &size, &resident)
		largest = max(largest, resident*int64(os.Getpagesize()))
	}
	return largest
}

// descendants returns the given processes and all below them, each once.
func descendants(pending []int) (all []int) {
	seen := map[int]bool{}
	for ; len(pending) > 0; pending = pending[1:] {
		pid := pending[0]
		if seen[pid] {
			continue
		}
		seen[pid] = true
		all = append(all, pid)
		pending = append(pending, children(pid)...)
	}
	return all
}

// children returns a process's children, each of which is listed under the thread that made it.
func children(pid int) (all []int) {
	for _, thread := range numbersIn(fmt.Sprintf("/proc/%d/task", pid)) {
		list, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/children", pid, thread))
		all = append(all, numbers(strings.Fields(string(list)))...)
	}
	return all
}

// groups is the machine's processes by group, which all pools share.
var groups struct {
	sync.Mutex
	members map[int][]int
	expires time.Time
}

// groupMembers finds those that have lost their parent too. On a machine with many processes it looks less often, so
// that looking takes a fiftieth of one CPU at most.
func groupMembers(group int) []int {
	groups.Lock()
	defer groups.Unlock()
	if began := time.Now(); began.After(groups.expires) {
		groups.members = map[int][]int{}
		for _, pid := range numbersIn("/proc") {
			id, _ := syscall.Getpgid(pid)
			groups.members[id] = append(groups.members[id], pid)
		}
		groups.expires = began.Add(min(max(50*time.Since(began), listEvery), time.Second))
	}
	return slices.Clone(groups.members[group])
}

// numbersIn returns the names in a directory that are numbers, or none if it has gone.
func numbersIn(path string) []int {
	dir, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(0)
	return numbers(names)
}

func numbers(words []string) (found []int) {
	for _, word := range words {
		if n, err := strconv.Atoi(word); err == nil {
			found = append(found, n)
		}
	}
	return found
}
