package protocol

import (
	"bytes"
	"io"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAnObjectStreamPassesOverOutput(t *testing.T) {
	buffer := bytes.NewBufferString("banner\n{\"level\":1}\n")
	stream := NewObjectStream(struct {
		io.ReadWriter
		io.Closer
	}{buffer, nil})
	sent, got := map[string]string{"jsonrpc": "2.0", "method": "a\nb"}, map[string]string{}
	require.NoError(t, stream.WriteObject(sent))
	require.NoError(t, stream.ReadObject(&got))
	assert.Equal(t, sent, got)
	assert.ErrorIs(t, stream.ReadObject(&got), io.EOF)
}
