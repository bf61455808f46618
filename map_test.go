package wproto_test

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

// counting yields [0], [1] and so on without end.
func counting(yield func([]int) bool) {
	for i := 0; yield([]int{i}); i++ {
	}
}

func TestMapYieldsInInputOrderPastFailures(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &manual{}
		go func() {
			jobs := r.submitted()
			jobs[2].echo()
			jobs[1].fail(protocol.CodeCrashed)
			synctest.Wait()
			jobs[0].echo()
		}()
		var results [][]float64
		var errs []error
		for result, err := range wproto.Map[[]float64](t.Context(), r, "m", slices.Values([][]float64{{0}, {1}, {math.NaN()}, {3}})) {
			results, errs = append(results, result), append(errs, err)
		}
		require.Equal(t, [][]float64{{0}, nil, nil, {3}}, results)
		for i, want := range []error{nil, wproto.ErrCrashed, wproto.ErrInvalidParams, nil} {
			assert.ErrorIs(t, errs[i], want)
		}
	})
}

func TestMapStaysWithinItsWindowAndStopsItsJobsOnExit(t *testing.T) {
	for option, window := range map[int]int{1: 1, 5: 5, 0: 1024, -1: 1024} {
		synctest.Test(t, func(t *testing.T) {
			r := &manual{}
			go func() { r.submitted()[0].echo() }()
			for _, err := range wproto.Map[any](t.Context(), r, "m", counting, wproto.WithWindow(option)) {
				require.NoError(t, err)
				assert.Len(t, r.submitted(), 1+window)
				break
			}
			jobs := r.submitted()
			assert.Len(t, jobs, 1+window)
			assert.Error(t, jobs[window].ctx.Err())
		})
	}
}

func TestMapLooksLessFarAheadOfLargeParams(t *testing.T) {
	large, err := protocol.Encode([]string{strings.Repeat("x", 1<<20)})
	require.NoError(t, err)
	synctest.Test(t, func(t *testing.T) {
		r := &manual{}
		go func() {
			jobs := r.submitted()
			assert.Len(t, jobs, 256)
			jobs[0].fail(protocol.CodeHandler)
		}()
		for _, err := range wproto.Map[any](t.Context(), r, "m", slices.Values(slices.Repeat([]wproto.Payload{large}, 1000))) {
			require.ErrorIs(t, err, wproto.ErrFailed)
			assert.Len(t, r.submitted(), 257)
			break
		}
	})
}

func TestMapEndsWithItsContextsError(t *testing.T) {
	for name, r := range map[string]wproto.Runner{"waiting": &manual{}, "flowing": echoes{}} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithCancel(t.Context())
			defer cancel()
			params := func(yield func([]int) bool) {
				for p := range counting {
					if p[0] == 3 {
						cancel()
					}
					if !yield(p) {
						return
					}
				}
			}
			var errs []error
			for _, err := range wproto.Map[any](ctx, r, "m", params) {
				errs = append(errs, err)
			}
			require.NotEmpty(t, errs)
			assert.ErrorIs(t, errs[len(errs)-1], context.Canceled)
			assert.NoError(t, errors.Join(errs[:len(errs)-1]...))
		})
	}
}

func TestMapOfNothingYieldsNothing(t *testing.T) {
	for result, err := range wproto.Map[any](t.Context(), echoes{}, "m", slices.Values([]any{})) {
		t.Errorf("yielded %v, %v", result, err)
	}
}

func TestMapUnorderedPassesASlowJobAndEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &manual{}
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { r.submitted()[1].echo() }()
		var got []wproto.Indexed[[]int]
		var errs []error
		for next, err := range wproto.MapUnordered[[]int](ctx, r, "m", slices.Values([][]int{{5}, {6}})) {
			got, errs = append(got, next), append(errs, err)
			cancel()
		}
		require.Equal(t, []wproto.Indexed[[]int]{{Index: 1, Result: []int{6}}, {Index: -1}}, got)
		require.Equal(t, []error{nil, context.Canceled}, errs)
	})
}
