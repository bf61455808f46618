package protocol

import "github.com/wproto/wproto/internal/jsonx"

// Payload is a job's params or result in encoded form. It is immutable and always valid, so it can be relayed without
// another look. The zero Payload is absent, and reads as null.
type Payload struct {
	json []byte
}

// Encode encodes v as encoding/json would, except that it refuses strings that are not UTF-8 and structs with no
// exported field, and writes a nil slice or map as an empty one. A Payload is returned as it is, and nil as absent.
func Encode(v any) (Payload, error) {
	switch v := v.(type) {
	case nil:
		return Payload{}, nil
	case Payload:
		return v, nil
	}
	data, err := jsonx.Marshal(v)
	if err != nil {
		return Payload{}, err
	}
	return Payload{json: data}, nil
}

// Decode stores the payload in the value that v points to, as encoding/json would. It also reads [] as an empty map or
// struct and 1999.0 as an integer, and gives an interface a json.Number for an integer that a float64 would round.
func (p Payload) Decode(v any) error {
	if target, ok := v.(*Payload); ok {
		*target = p
		return nil
	}
	return jsonx.Unmarshal(p.JSON(), v)
}

// JSON returns the payload as one line of JSON, which the caller must not change.
func (p Payload) JSON() []byte {
	if p.json == nil {
		return []byte("null")
	}
	return p.json
}

// Size returns the number of bytes that the payload holds: 0 if it is absent.
func (p Payload) Size() int { return len(p.json) }

// String returns the payload's JSON.
func (p Payload) String() string { return string(p.JSON()) }

// MarshalJSON implements json.Marshaler.
func (p Payload) MarshalJSON() ([]byte, error) { return p.JSON(), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (p *Payload) UnmarshalJSON(data []byte) (err error) {
	p.json, err = jsonx.Marshal(Payload{json: data}) // checks and compacts
	return err
}

// structured reports whether the payload can serve as params.
func (p Payload) structured() bool {
	return len(p.json) == 0 || p.json[0] == '{' || p.json[0] == '[' || p.json[0] == 'n'
}
