package spawner_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/testkit"
)

func TestAnIdleWorkerWaitsOnAfterASignalThatItHandles(t *testing.T) {
	for name, command := range map[string][]string{"pipes": app(), "stdio": testkit.StdioOnly(app())} {
		t.Run(name, func(t *testing.T) {
			pool, log := openOne(t, command)
			pid := testkit.Call[int](t, pool, "pid")
			for i := range 5 {
				require.NoError(t, syscall.Kill(pid, syscall.SIGUSR1))
				require.Equal(t, pid, testkit.Call[int](t, pool, "pid"))
				log.AwaitN(t, "stderr=handled", i+1)
			}
			require.NoError(t, pool.Close())
			assert.Len(t, log.Find("worker output"), 5, "it says nothing of its own")
		})
	}
}

func TestAnIdleWorkerOutlastsPHPsSocketTimeout(t *testing.T) {
	t.Parallel()
	fds, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	require.NoError(t, err)
	ours, theirs := os.NewFile(uintptr(fds[0]), "ours"), os.NewFile(uintptr(fds[1]), "theirs")
	defer ours.Close()
	command := testkit.PHP(t, "-d", "default_socket_timeout=1")
	var stderr bytes.Buffer
	cmd := exec.CommandContext(testkit.Context(t), command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = theirs, theirs, &stderr
	require.NoError(t, cmd.Start())
	require.NoError(t, theirs.Close())

	replies := frame.NewReader(ours)
	for _, idle := range []time.Duration{0, 1200 * time.Millisecond} {
		time.Sleep(idle) // the passing of time is what is tested
		_, err = fmt.Fprintln(ours, `{"jsonrpc":"2.0","id":1,"method":"echo","params":[7]}`)
		require.NoError(t, err)
		reply, err := replies.Line()
		require.NoError(t, err)
		assert.JSONEq(t, `{"jsonrpc":"2.0","id":1,"result":7}`, string(reply))
	}
	require.NoError(t, syscall.Shutdown(fds[0], syscall.SHUT_WR))
	require.NoError(t, cmd.Wait())
	assert.Empty(t, stderr.String())
}

func TestAWorkerAnswersEveryIDExactlyBeforeItExits(t *testing.T) {
	testkit.EachWorker(t, func(t *testing.T, command []string) {
		var requests, want []string
		for _, id := range []string{`0`, `"1"`, `9007199254740993`} {
			requests = append(requests, `{"jsonrpc":"2.0","id":`+id+`,"method":"sleep","params":[5]}`+"\n")
			want = append(want, `{"jsonrpc":"2.0","id":`+id+`,"result":null}`)
		}
		cmd := exec.CommandContext(testkit.Context(t), command[0], command[1:]...)
		cmd.Stdin = strings.NewReader(strings.Join(requests, ""))
		out, err := cmd.Output()
		require.NoError(t, err)
		assert.Equal(t, want, strings.Fields(string(out)))
	})
}
