package wproto_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/protocol"
)

func TestAnErrorMatchesItsOwnTargetsAndNoOthers(t *testing.T) {
	want := map[int][]error{
		42:                          {wproto.ErrFailed},
		protocol.CodeMethodNotFound: {wproto.ErrFailed, wproto.ErrMethodNotFound},
		protocol.CodeInvalidParams:  {wproto.ErrFailed, wproto.ErrInvalidParams},
		protocol.CodeResultTooLarge: {wproto.ErrFailed, wproto.ErrTooLarge},
		protocol.CodeCrashed:        {wproto.ErrCrashed},
		protocol.CodeTimeout:        {wproto.ErrTimeout, context.DeadlineExceeded},
		protocol.CodeCancelled:      {wproto.ErrCancelled, context.Canceled},
		protocol.CodeQueueFull:      {wproto.ErrRejected, wproto.ErrQueueFull},
		protocol.CodeClosed:         {wproto.ErrRejected, wproto.ErrClosed},
		protocol.CodeTooLarge:       {wproto.ErrRejected, wproto.ErrTooLarge},
		protocol.CodeNoWorker:       {wproto.ErrRejected, wproto.ErrNoWorker},
		protocol.CodeUnavailable:    {wproto.ErrRejected},
	}
	for code, own := range want {
		err := fmt.Errorf("wrapped: %w", &wproto.Error{Code: code, Cause: &wproto.Error{Code: protocol.CodeCrashed}})
		for _, target := range slices.Concat(slices.Collect(maps.Values(want))...) {
			assert.Equal(t, slices.Contains(own, target), errors.Is(err, target), "%d against %v", code, target)
		}
		var e *wproto.Error
		require.ErrorAs(t, err, &e)
		assert.Equal(t, code, e.Code)
	}
}
