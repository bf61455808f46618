package protocol

import "github.com/wproto/wproto/internal/jsonx"

// Payload is a job's params or result in encoded form. It is immutable and always valid, so it can be relayed without
// another look. The zero Payload is absent, and reads as null.
type Payload struct {
	json  []byte
	blobs []Blob
}

// Blob is binary data in a payload. On the wire, a string equal to its Ref stands for it.
type Blob = jsonx.Blob

func init() {
	jsonx.SetCarrier(Payload.Parts, func(json []byte, blobs []Blob) Payload {
		if len(blobs) == 0 {
			blobs = nil
		}
		return Payload{json, blobs}
	})
}

// Encode encodes v as encoding/json would, except that it refuses strings that are not UTF-8 and structs with only
// unexported fields, and writes a nil slice or map as an empty one. Each []byte becomes a blob.
// A Payload is returned as it is, and nil as absent.
func Encode(v any) (Payload, error) {
	switch v := v.(type) {
	case nil:
		return Payload{}, nil
	case Payload:
		return v, nil
	}
	data, blobs, err := jsonx.MarshalBlobs(v)
	if err != nil {
		return Payload{}, err
	}
	return Payload{data, blobs}, nil
}

// Decode stores the payload in the value that v points to, as encoding/json would. It also reads [] as an empty map or
// struct and 1999.0 as an integer, and gives an interface a json.Number for an integer that a float64 would round.
// A blob is its bytes to a []byte, and its base64 to anything else.
func (p Payload) Decode(v any) error {
	if target, ok := v.(*Payload); ok {
		*target = p
		return nil
	}
	return jsonx.UnmarshalBlobs(p.raw(), p.blobs, v, 0)
}

// JSON returns the payload as one line of JSON, with its blobs in base64. The caller must not change it.
func (p Payload) JSON() []byte { return p.Inline().raw() }

// Inline returns the payload with its blobs in base64.
func (p Payload) Inline() Payload { return Payload{json: jsonx.Inline(p.json, p.blobs)} }

// Parts returns the payload as it travels: JSON with refs, and the blobs that they stand for. The caller must not
// change either.
func (p Payload) Parts() ([]byte, []Blob) { return p.raw(), p.blobs }

func (p Payload) raw() []byte {
	if p.json == nil {
		return []byte("null")
	}
	return p.json
}

// Size returns the number of bytes that the payload holds: 0 if it is absent.
func (p Payload) Size() int { return len(p.json) + jsonx.TotalSize(p.blobs) }

// String returns the payload's JSON.
func (p Payload) String() string { return string(p.JSON()) }

// MarshalJSON implements json.Marshaler.
func (p Payload) MarshalJSON() ([]byte, error) { return p.JSON(), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (p *Payload) UnmarshalJSON(data []byte) (err error) {
	p.blobs = nil
	p.json, err = jsonx.Marshal(Payload{json: data}) // checks and compacts
	return err
}

// structured reports whether the payload can serve as params.
func (p Payload) structured() bool {
	return len(p.json) == 0 || p.json[0] == '{' || p.json[0] == '[' || p.json[0] == 'n'
}
