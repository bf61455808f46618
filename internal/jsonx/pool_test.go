package jsonx_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"strconv"
	"strings"
	"sync"
	"time"
)

// These are the types that reflect cannot build.

type (
	namedInt    int
	namedString string
	namedByte   byte
	namedBytes  []byte
	namedMap    map[string]int
)

type valueJSON struct{ N int }

func (v valueJSON) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, "[ %d ]", v.N), nil }

func (v *valueJSON) UnmarshalJSON(data []byte) error {
	var n [1]int
	err := json.Unmarshal(data, &n)
	v.N += n[0] // shows whether it is called twice
	return err
}

type pointerJSON struct{ N int }

func (p *pointerJSON) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, `"#%d"`, p.N), nil }

type valueText int

func (v valueText) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "t%d", int(v)), nil }

func (v *valueText) UnmarshalText(text []byte) error {
	n, err := strconv.Atoi(strings.TrimPrefix(string(text), "t"))
	*v = valueText(n)
	return err
}

type pointerText int

func (p *pointerText) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "p%d", int(*p)), nil }

type textByte byte

func (b textByte) MarshalText() ([]byte, error) { return fmt.Appendf(nil, "b%d", byte(b)), nil }

// jsonKey has a method that does not count for a map's key.
type jsonKey int

func (k jsonKey) MarshalJSON() ([]byte, error) { return fmt.Appendf(nil, "[%d]", int(k)), nil }

var errRefused = errors.New("refused")

type refusing struct{ Refuse bool }

func (r refusing) MarshalJSON() ([]byte, error) {
	if r.Refuse {
		return nil, errRefused
	}
	return []byte("0"), nil
}

func (*refusing) UnmarshalJSON(data []byte) error {
	if string(data) != "0" {
		return errRefused
	}
	return nil
}

type evenIsZero struct{ N int }

func (e evenIsZero) IsZero() bool { return e.N%2 == 0 }

type (
	Base struct {
		A int
		B string `json:"b,omitempty"`
	}
	Rival struct {
		A int
		C []int `json:"b"`
	}
	lower struct {
		A, L int
		M    map[string]int
	}
	Count int

	locked struct {
		sync.Mutex
		N int
	}
	lockedByPointer struct {
		*sync.RWMutex
		Items []string
	}
	partlyHidden struct {
		N      int
		hidden int //nolint:unused // only its presence counts
	}
	embedsRivals struct {
		Base
		*Rival
	}
	embedsLower struct {
		lower
		A string
	}
	embedsLowerPointer struct{ *lower }
	namesLower         struct {
		lower `json:"low"`
		Any   any
	}
	embedsScalars struct {
		Count
		namedInt //nolint:unused // only its presence counts
		N        int
	}
	embedsTime struct {
		time.Time
		N int
	}
	// Neither method is promoted, so the fields are.
	embedsTwoMarshalers struct {
		valueJSON
		refusing
	}
	embedsPointerMarshaler struct {
		pointerJSON
		M int
	}
	Ring struct {
		*Ring
		N int
	}
	tree struct {
		Name     string
		Children []tree
		Next     *tree `json:",omitempty"`
	}
	nest map[string]nest
)

var leaves = []reflect.Type{
	reflect.TypeFor[namedInt](), reflect.TypeFor[namedString](), reflect.TypeFor[namedByte](), reflect.TypeFor[namedBytes](),
	reflect.TypeFor[namedMap](), reflect.TypeFor[valueJSON](), reflect.TypeFor[pointerJSON](), reflect.TypeFor[valueText](),
	reflect.TypeFor[pointerText](), reflect.TypeFor[textByte](), reflect.TypeFor[jsonKey](), reflect.TypeFor[refusing](),
	reflect.TypeFor[evenIsZero](), reflect.TypeFor[locked](), reflect.TypeFor[lockedByPointer](), reflect.TypeFor[partlyHidden](),
	reflect.TypeFor[embedsRivals](), reflect.TypeFor[embedsLower](), reflect.TypeFor[embedsLowerPointer](),
	reflect.TypeFor[namesLower](), reflect.TypeFor[embedsScalars](), reflect.TypeFor[embedsTime](),
	reflect.TypeFor[embedsTwoMarshalers](), reflect.TypeFor[embedsPointerMarshaler](), reflect.TypeFor[Ring](),
	reflect.TypeFor[tree](), reflect.TypeFor[nest](),

	reflect.TypeFor[time.Duration](), reflect.TypeFor[time.Time](), reflect.TypeFor[netip.Addr](), reflect.TypeFor[json.Number](),
	reflect.TypeFor[json.RawMessage](), reflect.TypeFor[[]byte](), reflect.TypeFor[[3]byte](), reflect.TypeFor[any](),
	reflect.TypeFor[any](), reflect.TypeFor[json.Marshaler](), reflect.TypeFor[int8](), reflect.TypeFor[uint8](),
	reflect.TypeFor[uintptr](), reflect.TypeFor[float32](), reflect.TypeFor[chan int](), reflect.TypeFor[complex128](),
}

var scalars = []reflect.Type{
	reflect.TypeFor[bool](), reflect.TypeFor[string](), reflect.TypeFor[float64](), reflect.TypeFor[int](), reflect.TypeFor[int16](),
	reflect.TypeFor[int32](), reflect.TypeFor[int64](), reflect.TypeFor[uint](), reflect.TypeFor[uint16](), reflect.TypeFor[uint32](),
	reflect.TypeFor[uint64](), reflect.TypeFor[namedInt](), reflect.TypeFor[namedString](), reflect.TypeFor[struct{}](),
}

var keys = []reflect.Type{
	reflect.TypeFor[string](), reflect.TypeFor[namedString](), reflect.TypeFor[int](), reflect.TypeFor[uint8](),
	reflect.TypeFor[valueText](), reflect.TypeFor[pointerText](), reflect.TypeFor[jsonKey](), reflect.TypeFor[netip.Addr](),
	reflect.TypeFor[json.Number](), reflect.TypeFor[time.Duration](),
}

var embeddable = []reflect.Type{reflect.TypeFor[Base](), reflect.TypeFor[*Base](), reflect.TypeFor[Rival](), reflect.TypeFor[Count]()}

var (
	plainTags = []string{"", "", "a", "b", "the_name", ",omitempty", "b,omitempty"}
	oddTags   = []string{
		"", "", "-", "-,", "A", ",string", "s,string", ",omitzero", "z,omitzero,omitempty", ",string,omitempty", "a, omitempty",
		"a,omitEmpty", "a,", ",omitempty,omitempty", "a b", "a.b/c", "é", "$ref", "<a>", ",inline", ",unknown", "a,nonsense",
	}
)
