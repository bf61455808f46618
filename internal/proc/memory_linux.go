package proc

import (
	"fmt"
	"os"
	"strconv"
	"strings"
)

// Memory returns the resident bytes of the largest process among pid and its descendants, or 0 if it is gone. A sum
// would count the pages that forks share once for each.
func Memory(pid int) (largest int64) {
	if statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid)); err == nil {
		var size, resident int64
		_, _ = fmt.Sscan(string(statm), &size, &resident)
		largest = resident * int64(os.Getpagesize())
	}
	children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
	for field := range strings.FieldsSeq(string(children)) {
		if child, err := strconv.Atoi(field); err == nil {
			largest = max(largest, Memory(child))
		}
	}
	return largest
}
