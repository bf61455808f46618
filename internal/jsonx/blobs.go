package jsonx

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"encoding/json/jsontext"
	"encoding/json/v2"
	"iter"
	"reflect"
	"strconv"
	"sync"
)

// Blob is binary data that stands beside some JSON, in which a string equal to Ref takes its place.
type Blob struct {
	Ref  string `json:"ref"`
	Size int    `json:"size"`
	Data []byte `json:"-"`

	own   bool // made by the call that listed it, not carried in from another value
	taken bool // its Data has been handed over
}

// TotalSize returns the sum of the blobs' sizes.
func TotalSize(blobs []Blob) (size int) {
	for _, b := range blobs {
		size += b.Size
	}
	return size
}

// coder is the state of one call that handles blobs. It is reused, since its options are slow to build.
type coder struct {
	encode, decode json.Options
	blobs          []Blob
	byRef          map[string]Blob
	prefix         string
	uses           int
	take           bool // a blob's bytes are handed over, the first time
}

var (
	carrier reflect.Type
	coders  sync.Pool
)

// SetCarrier names the type that holds JSON with its blobs, so that they survive its being part of a larger value. It
// is called once, before any other use.
func SetCarrier[P any](split func(P) ([]byte, []Blob), join func([]byte, []Blob) P) {
	carrier = reflect.TypeFor[P]()
	coders.New = func() any {
		c := &coder{}
		c.encode = json.JoinOptions(habits, json.WithMarshalers(json.JoinMarshalers(
			json.MarshalToFunc(c.writeBytes),
			json.MarshalToFunc(func(enc *jsontext.Encoder, p P) error {
				data, blobs := split(p)
				for _, b := range blobs {
					b.own = false
					c.add(b)
				}
				return enc.WriteValue(data)
			}))))
		c.decode = json.JoinOptions(habits, json.WithUnmarshalers(json.JoinUnmarshalers(
			json.UnmarshalFromFunc(c.readBytes),
			json.UnmarshalFromFunc(func(dec *jsontext.Decoder, p *P) error {
				raw, err := dec.ReadValue()
				if err == nil {
					*p = join(bytes.Clone(raw), c.within(raw))
				}
				return err
			}), numbers)))
		return c
	}
}

func (c *coder) done() {
	*c = coder{encode: c.encode, decode: c.decode}
	coders.Put(c)
}

// MarshalBlobs is Marshal, with a blob for each []byte. The bytes are copied, so the caller can reuse them.
func MarshalBlobs(v any) ([]byte, []Blob, error) {
	h, err := survey(v)
	if err != nil {
		return nil, nil, err
	}
	if h&holdsBytes == 0 {
		data, err := marshal(v, h)
		return data, nil, err
	}
	c := coders.Get().(*coder)
	defer c.done()
	data, err := marshalWith(v, c.encode)
	return data, c.blobs, err
}

func (c *coder) writeBytes(enc *jsontext.Encoder, data []byte) error {
	if c.prefix == "" {
		c.prefix = rand.Text() + "-"
	}
	ref := c.prefix + strconv.Itoa(len(c.blobs))
	c.add(Blob{Ref: ref, Size: len(data), Data: spareCopy(data), own: true})
	return enc.WriteToken(jsontext.String(ref))
}

func (c *coder) add(b Blob) {
	if c.byRef == nil {
		c.byRef = map[string]Blob{}
	}
	if _, listed := c.byRef[b.Ref]; !listed {
		c.byRef[b.Ref], c.blobs = b, append(c.blobs, b)
	}
}

// Mode adjusts UnmarshalBlobs.
type Mode uint8

// The modes, which can be combined.
const (
	Known Mode = 1 << iota // as UnmarshalKnown
	Take                   // the caller has the only use of the blobs, so they need no copy
)

// unmarshalRefs decodes with no detour through base64. It reports whether that worked, and every blob found a []byte.
func unmarshalRefs(data []byte, blobs []Blob, v any, h content, mode Mode) bool {
	c := coders.Get().(*coder)
	defer c.done()
	c.byRef, c.take = index(blobs), mode&Take != 0 && h&holdsCarrier == 0
	refs := 0
	for range c.refs(data) {
		refs++
	}
	s := &scan{data: data}
	if s.run(reflect.ValueOf(v)) != nil {
		return false
	}
	err := json.Unmarshal(s.rewritten(), v, c.decode, json.RejectUnknownMembers(mode&Known != 0))
	return err == nil && c.uses == refs
}

func (c *coder) readBytes(dec *jsontext.Decoder, target *[]byte) error {
	raw, err := dec.ReadValue()
	if err != nil {
		return err
	}
	ref, _ := String(raw)
	if b, ok := c.byRef[ref]; ok {
		c.uses++
		*target = b.Data
		if !c.take || b.taken || b.Size == 0 {
			*target = append([]byte{}, b.Data...)
		}
		b.taken = true
		c.byRef[ref] = b
		return nil
	}
	return json.Unmarshal(raw, target, habits)
}

// within returns the blobs that data refers to.
func (c *coder) within(data []byte) []Blob {
	var found coder
	for _, b := range c.refs(data) {
		c.uses++
		found.add(b)
	}
	return found.blobs
}

// refs yields each blob that a string in data stands for, with the offset of the string's first character.
func (c *coder) refs(data []byte) iter.Seq2[int, Blob] {
	return func(yield func(int, Blob) bool) {
		for i := 0; i < len(data); i++ {
			if data[i] != '"' {
				continue
			}
			start := i + 1
			i = closingQuote(data, i)
			if b, ok := c.byRef[string(data[start:i])]; ok && !yield(start, b) {
				return
			}
		}
	}
}

func index(blobs []Blob) map[string]Blob {
	byRef := make(map[string]Blob, len(blobs))
	for _, b := range blobs {
		byRef[b.Ref] = b
	}
	return byRef
}

// Inline returns data with each blob's base64 in place of its ref.
func Inline(data []byte, blobs []Blob) []byte {
	if len(blobs) == 0 {
		return data
	}
	var out []byte
	done := 0
	for at, b := range (&coder{byRef: index(blobs)}).refs(data) {
		out = base64.StdEncoding.AppendEncode(append(out, data[done:at]...), b.Data)
		done = at + len(b.Ref)
	}
	return append(out, data[done:]...)
}
