package jsonx

// Doc is one valid JSON value, on one line, with the blobs that it refers to. The zero Doc is absent.
type Doc struct {
	json  []byte
	blobs []Blob
}

// NewDoc returns a Doc that keeps both slices.
func NewDoc(json []byte, blobs []Blob) Doc {
	if len(blobs) == 0 {
		blobs = nil
	}
	return Doc{json, blobs}
}

// Parts returns the JSON, which is null if d is absent, and the blobs. The caller must not change either.
func (d Doc) Parts() ([]byte, []Blob) {
	if d.json == nil {
		return null, nil
	}
	return d.json, d.blobs
}

var null = []byte("null")[:4:4]

// Inline returns d with its blobs in base64.
func (d Doc) Inline() Doc { return Doc{json: Inline(d.json, d.blobs)} }

// Size returns the number of bytes that d holds: 0 if it is absent.
func (d Doc) Size() int { return len(d.json) + TotalSize(d.blobs) }
