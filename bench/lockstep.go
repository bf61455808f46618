package main

import (
	"bufio"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
)

// startLockStep is the baseline, which drives PHP as RoadRunner does: warm workers, one job on each at
// a time, and a length-prefixed frame each way. A job costs each side one write and one read.
func startLockStep(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	idle := make(chan exchange, workers)
	for range workers {
		pipes, err := spawn(ctx, c, command)
		if err != nil {
			return nil, err
		}
		c.add(pipes.Close)
		idle <- frames(pipes)
	}
	return inTurn(idle), nil
}

// An exchange sends one body to a worker and returns the reply's. It serves one caller at a time.
type exchange func(body []byte) ([]byte, error)

// inTurn gives each order to an idle worker, which is held for neither encoding nor decoding.
func inTurn(idle chan exchange) orderFunc {
	return func(_ context.Context, o Order) (r Receipt, err error) {
		body, err := json.Marshal(o)
		if err != nil {
			return r, err
		}
		send := <-idle
		body, err = send(body)
		idle <- send
		if err != nil {
			return r, err
		}
		err = json.Unmarshal(body, &r)
		return r, err
	}
}

func frames(pipes io.ReadWriter) exchange {
	in := bufio.NewReader(pipes)
	var frame []byte
	return func(body []byte) ([]byte, error) {
		frame = append(binary.BigEndian.AppendUint32(frame[:0], uint32(len(body))), body...)
		if _, err := pipes.Write(frame); err != nil {
			return nil, err
		}
		if _, err := io.ReadFull(in, frame[:4]); err != nil {
			return nil, err
		}
		reply := make([]byte, binary.BigEndian.Uint32(frame))
		_, err := io.ReadFull(in, reply)
		return reply, err
	}
}
