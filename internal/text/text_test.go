package text

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPrintableEscapesWhatCouldDriveATerminal(t *testing.T) {
	assert.Equal(t, `\x1b[2J\r\u202e`+"é\t\n", Printable("\x1b[2J\r\u202eé\t\n"))
}
