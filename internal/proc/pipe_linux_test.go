package proc

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestWhatComesAtTheEndOfADozeIsRead(t *testing.T) {
	pipes, err := Pipes(1)
	require.NoError(t, err)
	defer Close(pipes[0][1])
	source, err := NewGatedSource(pipes[0][0])
	require.NoError(t, err)
	defer source.Close()
	defer time.AfterFunc(time.Minute, source.Finish).Stop()

	var got []byte
	calls := 0
	source.Each(func() bool {
		buf := make([]byte, 8)
		n, err := source.Read(buf)
		got = append(got, buf[:n]...)
		if calls++; calls <= 2 {
			_, err = syscall.Write(pipes[0][1], []byte("x")) // after the read, and in the second call while muted
		}
		if calls == 1 {
			source.Doze(time.Millisecond)
		}
		return err == nil && len(got) < 2
	})
	assert.Equal(t, "xx", string(got))
	assert.False(t, source.finished.Load(), "nothing woke the reader")
}

func TestGrownPipesShareOneAllowance(t *testing.T) {
	for range 2 { // the second round has what the first gave back
		pipes, err := Pipes(3 * mostGrown)
		require.NoError(t, err)
		var sinks []*Sink
		grown := 0
		for _, p := range pipes {
			sink := NewSink(p[1])
			sinks = append(sinks, sink)
			sink.Grow()
			sink.Grow()
			if pipeCapacity(p[0]) == grownSize {
				grown++
			}
		}
		for i, sink := range sinks {
			require.NoError(t, sink.Close())
			Close(pipes[i][0])
		}
		assert.Equal(t, mostGrown, grown)
	}
}
