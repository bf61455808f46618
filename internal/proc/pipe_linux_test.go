package proc

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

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
