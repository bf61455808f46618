package wire

import (
	"errors"
	"strconv"
)

// ID is a request's id, exactly as it was written. The zero ID is absent, as in a notification.
type ID struct {
	n   uint64
	raw string // any id but a positive integer
}

// IntID returns the id n, which must be positive.
func IntID(n uint64) ID { return ID{n: n} }

// NullID returns the id of a reply to a request whose own id could not be read.
func NullID() ID { return ID{raw: "null"} }

// Int returns the id if it is a positive integer, and 0 otherwise.
func (id ID) Int() uint64 { return id.n }

// IsZero reports whether the id is absent.
func (id ID) IsZero() bool { return id == ID{} }

// String returns the id as JSON.
func (id ID) String() string { return string(id.append(nil)) }

// MarshalJSON implements json.Marshaler.
func (id ID) MarshalJSON() ([]byte, error) { return id.append(nil), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (id *ID) UnmarshalJSON(raw []byte) error {
	switch raw[0] {
	case '{', '[', 't', 'f':
		return errors.New("id must be a string, a number or null")
	}
	n, err := strconv.ParseUint(string(raw), 10, 64)
	if err == nil && n > 0 {
		*id = ID{n: n}
	} else {
		*id = ID{raw: string(raw)}
	}
	return nil
}

func (id ID) append(dst []byte) []byte {
	if id.raw != "" {
		return append(dst, id.raw...)
	}
	return strconv.AppendUint(dst, id.n, 10)
}
