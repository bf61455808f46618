package main

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestOnlyAStringOrAUnionWithOneTakesText(t *testing.T) {
	for _, declared := range []string{"string", "?string", "*string", "string|int", "str | None", "Optional[str]", "Union[list[int], str]"} {
		assert.True(t, takesText(declared), declared)
	}
	for _, declared := range []string{"", "mixed", "[]string", "string[]", "map[string]string", "list[int | str | None]", "Record<string, string>", "struct {}"} {
		assert.False(t, takesText(declared), declared)
	}
}
