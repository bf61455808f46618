package cluster

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json/jsontext"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/jsonx"
	"github.com/wproto/wproto/internal/wire"
)

// digest tells one job from another with the same id. It is part of the stored format. The order of an object's
// members, the escapes in a string and the refs of blobs do not count. Numbers count as written, so none is rounded.
func digest(method string, params wproto.Payload) string {
	text := append(jsonx.AppendString(nil, method), '\n')
	// A payload is valid JSON. Were it not, it would be appended as it is.
	text, _ = jsontext.AppendFormat(text, params.JSON(), jsontext.ReorderRawObjects(true), jsontext.AllowDuplicateNames(true))
	sum := sha256.Sum256(text)
	return base64.RawURLEncoding.EncodeToString(sum[:16])
}

// decodeJob is decodeHead for a job, and works out the digest of one that was stored without.
func decodeJob(data []byte) (h head, body []byte, err error) {
	h, body, err = decodeHead(data)
	if err != nil || h.Digest != "" {
		return h, body, err
	}
	m, unreadable := wire.Load(body)
	if unreadable == nil {
		h.Digest = digest(m.Method, m.Payload)
	}
	return h, body, nil
}
