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
	return lockStepOf[Order, Receipt](ctx, c, workers, command)
}

// lockStepOf is lock-step for any params and result.
func lockStepOf[P, R any](ctx context.Context, c *cleanup, workers int, command []string) (func(context.Context, P) (R, error), error) {
	idle := make(chan exchange, workers)
	for range workers {
		send, err := spawnFrames(ctx, c, command)
		if err != nil {
			return nil, err
		}
		idle <- send
	}
	return inTurn[P, R](idle), nil
}

func spawnFrames(ctx context.Context, c *cleanup, command []string) (exchange, error) {
	pipes, err := spawn(ctx, c, command)
	if err != nil {
		return nil, err
	}
	c.add(pipes.Close)
	return frames(pipes), nil
}

// An exchange sends one body to a worker and returns the reply's. It serves one caller at a time.
type exchange func(body []byte) ([]byte, error)

// inTurn gives each job to an idle worker, which is held for neither encoding nor decoding.
func inTurn[P, R any](idle chan exchange) func(context.Context, P) (R, error) {
	return func(_ context.Context, params P) (r R, err error) {
		body, err := json.Marshal(params)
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
