package limitstest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func zeros(t *testing.T) *os.File {
	file, err := os.Open("/dev/zero")
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// peakMemory returns the most bytes that a process has had resident.
func peakMemory(t *testing.T, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	require.NoError(t, err)
	kB, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	require.NoError(t, err)
	return kB << 10
}

func TestCallRefusesEndlessInput(t *testing.T) {
	for limit, args := range map[string][]string{
		"line limit of 8192": {"call", "echo", "-"}, "blob limit of 100000": {"call", "mirror", "--blob", "data=-"},
	} {
		assert.Contains(t, lines(command(t, zeros(t), append(args, flags...)...))[0], limit)
	}
}

func TestAVeryLongLineIsNotHeldInMemory(t *testing.T) {
	const long = 128 << 20
	for _, c := range []struct {
		args        []string
		first, next string
	}{
		{[]string{"map", "echo"}, `["first"]`, `["next"]`},
		{
			[]string{"serve"}, `{"jsonrpc":"2.0","id":1,"method":"rpc.initialize","params":{"protocol":1,"limits":{"line":8192}}}`,
			`{"jsonrpc":"2.0","id":2,"method":"echo","params":["next"]}`,
		},
	} {
		cmd := command(t, nil, append(c.args, flags...)...)
		stdin, _ := cmd.StdinPipe()
		stdout, _ := cmd.StdoutPipe()
		require.NoError(t, cmd.Start())
		_, err := fmt.Fprintln(stdin, c.first)
		require.NoError(t, err)
		_, err = io.CopyN(stdin, zeros(t), long)
		require.NoError(t, err)
		_, err = fmt.Fprintln(stdin, "\n"+c.next)
		require.NoError(t, err)

		var out string
		for replies := bufio.NewScanner(stdout); strings.Count(out, "}\n") < 3 && replies.Scan(); {
			out += replies.Text() + "\n"
		}
		assert.Contains(t, out, "line limit of 8192")
		assert.Contains(t, out, `"result":"next"`)
		assert.Less(t, peakMemory(t, cmd.Process.Pid), long/2)
		require.NoError(t, stdin.Close())
		_ = cmd.Wait() // map exits with 1
	}
}
