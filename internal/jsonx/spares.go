package jsonx

import (
	"bytes"
	"math/bits"
	"sync"
)

// spares holds large buffers by the bit length of their capacity. Fresh memory costs several times more than a copy.
var spares [bits.UintSize + 1]sync.Pool

const smallBlob = 32 << 10

func spareCopy(data []byte) []byte {
	if len(data) < smallBlob {
		return bytes.Clone(data)
	}
	spare, ok := spares[bits.Len(uint(len(data)))].Get().(*[]byte)
	if !ok {
		return bytes.Clone(data)
	}
	return append((*spare)[:0], data...)
}

// Recycle gives up the copies that MarshalBlobs made. The caller must know that nothing else can see them.
func Recycle(blobs []Blob) {
	for _, b := range blobs {
		if b.own && b.Size >= smallBlob {
			spares[bits.Len(uint(b.Size))].Put(new(b.Data))
		}
	}
}
