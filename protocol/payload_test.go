package protocol

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAPayloadIsAlwaysOneValidLine(t *testing.T) {
	var p Payload
	require.NoError(t, p.UnmarshalJSON([]byte("{\n \"a\": [1.0,\r\n 2]\n}")))
	assert.Equal(t, `{"a":[1.0,2]}`, p.String())
	for _, bad := range []string{"{", "1 2", "\"\xff\""} {
		assert.Error(t, new(Payload).UnmarshalJSON([]byte(bad)), bad)
		_, err := Encode(json.RawMessage(bad))
		assert.Error(t, err, bad)
	}
}
