package wire

import (
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/protocol"
)

// Parts returns a payload as it travels: JSON with refs, and the blobs that they stand for. The caller must not change
// either.
func Parts(p protocol.Payload) ([]byte, []jsonx.Blob) { return jsonx.Doc(p).Parts() }

// Inline returns p with its blobs in base64.
func Inline(p protocol.Payload) protocol.Payload { return protocol.Payload(jsonx.Doc(p).Inline()) }

func payload(json []byte, blobs []jsonx.Blob) protocol.Payload {
	return protocol.Payload(jsonx.NewDoc(json, blobs))
}

// isParams reports whether p is an object, an array, null or absent.
func isParams(p protocol.Payload) bool {
	data, _ := Parts(p)
	return data[0] == '{' || data[0] == '[' || data[0] == 'n'
}
