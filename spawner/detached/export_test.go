package detached

import (
	"bytes"
	"encoding/gob"
)

// RoundTrip returns what a supervisor makes of a spec.
func RoundTrip(spec Spec) (received Spec, _ error) {
	sent, err := spec.order("")
	if err != nil {
		return received, err
	}
	var line bytes.Buffer
	err = gob.NewEncoder(&line).Encode(sent)
	if err != nil {
		return received, err
	}
	var o order
	err = gob.NewDecoder(&line).Decode(&o)
	if err != nil {
		return received, err
	}
	received.Config, received.Request, err = o.unpack()
	return received, err
}
