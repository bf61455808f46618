package protocol

import "github.com/wproto/wproto/internal/jsonx"

// Payload is a job's params or result in encoded form. It is immutable and always valid, so it can be relayed without
// another look. The zero Payload is absent, and reads as null.
type Payload jsonx.Doc

func init() {
	jsonx.SetCarrier(Payload.parts, func(json []byte, blobs []jsonx.Blob) Payload { return Payload(jsonx.NewDoc(json, blobs)) })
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
	return Payload(jsonx.NewDoc(data, blobs)), nil
}

// Decode stores the payload in the value that v points to, as encoding/json would. It also reads [] as an empty map or
// struct and 1999.0 as an integer, and gives an interface a json.Number for an integer that a float64 would round.
// A blob is its bytes to a []byte, and its base64 to anything else.
func (p Payload) Decode(v any) error {
	if target, ok := v.(*Payload); ok {
		*target = p
		return nil
	}
	data, blobs := p.parts()
	return jsonx.UnmarshalBlobs(data, blobs, v, 0)
}

// JSON returns the payload as one line of JSON, with its blobs in base64. The caller must not change it.
func (p Payload) JSON() []byte { return jsonx.Inline(p.parts()) }

// Size returns the number of bytes that the payload holds: 0 if it is absent.
func (p Payload) Size() int { return jsonx.Doc(p).Size() }

// String returns the payload's JSON.
func (p Payload) String() string { return string(p.JSON()) }

// MarshalJSON implements json.Marshaler.
func (p Payload) MarshalJSON() ([]byte, error) { return p.JSON(), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (p *Payload) UnmarshalJSON(data []byte) error {
	compact, err := jsonx.Marshal(Payload(jsonx.NewDoc(data, nil))) // which also checks it
	*p = Payload(jsonx.NewDoc(compact, nil))
	return err
}

func (p Payload) parts() ([]byte, []jsonx.Blob) { return jsonx.Doc(p).Parts() }
