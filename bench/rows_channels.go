package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

var channelRows = []row{echoRow(1, 2), echoRow(32, 1.5), {
	name:       "Small items from one PHP job",
	contenders: []contender{streaming(channelWorker.Command), barePHP},
	must:       target{peer: barePHP.name, minRate: 0.5},
}}

var channelWorker = spawner.Config{Command: []string{"php", "php/channels.php"}, Workers: 1}

// An echoFunc sends bytes through a worker, and returns what comes back.
type echoFunc func(context.Context, []byte) ([]byte, error)

func echoRow(mib int, must float64) row {
	return row{
		name:       fmt.Sprintf("Echo %d MiB of bytes, PHP", mib),
		contenders: []contender{blobEcho(mib<<20, "mirror", channelWorker.Command), echoing("lock-step", mib<<20, startFrameEcho)},
		must:       target{peer: "lock-step", minRate: must},
	}
}

func echoing(name string, size int, start func(context.Context, *cleanup) (echoFunc, error)) contender {
	return contender{name, func(ctx context.Context) (trial, error) {
		c := new(cleanup)
		echo, err := start(ctx, c)
		if err != nil {
			return trial{}, c.abort(err)
		}
		data := make([]byte, size)
		_, _ = rand.NewChaCha8([32]byte{}).Read(data) // never fails
		work := func(ctx context.Context, length time.Duration) (int, error) {
			return drive(1, length, func(int) error {
				data[0]++ // so that an old reply is a wrong one
				got, err := echo(ctx, data)
				if err == nil && !bytes.Equal(got, data) {
					return errors.New("wrong result: other bytes came back")
				}
				return err
			})
		}
		return trial{work: work, stop: c.run}, nil
	}}
}

func blobEcho(size int, method string, command []string) contender {
	return echoing(subject, size, func(ctx context.Context, c *cleanup) (echoFunc, error) {
		pool, err := openPool(ctx, c, 1, command)
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context, data []byte) ([]byte, error) {
			return wproto.Call[[]byte](ctx, pool, method, map[string][]byte{"data": data})
		}, nil
	})
}

// startFrameEcho is lock-step with raw frames. Neither side copies a body to join it to its length.
func startFrameEcho(ctx context.Context, c *cleanup) (echoFunc, error) {
	pipes, err := spawn(ctx, c, []string{"php", "php/lockstep_echo.php"})
	if err != nil {
		return nil, err
	}
	c.add(pipes.Close)
	return func(_ context.Context, data []byte) ([]byte, error) {
		head := binary.BigEndian.AppendUint32(nil, uint32(len(data)))
		for _, part := range [][]byte{head, data} {
			if _, err := pipes.Write(part); err != nil {
				return nil, err
			}
		}
		if _, err := io.ReadFull(pipes, head); err != nil {
			return nil, err
		}
		reply := make([]byte, binary.BigEndian.Uint32(head))
		_, err := io.ReadFull(pipes, reply)
		return reply, err
	}, nil
}

// itemsPerJob is long enough that starting a job counts for little.
const itemsPerJob = 20_000

// checkItem checks the item in place i of a job.
func checkItem(i int, got Receipt) error {
	if want := (Receipt{i, 3 * i}); got != want {
		return fmt.Errorf("wrong result: got %+v, want %+v", got, want)
	}
	return nil
}

// itemWork counts items in place of jobs.
func itemWork(job func(context.Context) error) func(context.Context, time.Duration) (int, error) {
	return func(ctx context.Context, length time.Duration) (int, error) {
		jobs, err := drive(1, length, func(int) error { return job(ctx) })
		return jobs * itemsPerJob, err
	}
}

func streaming(command []string) contender {
	return contender{subject, func(ctx context.Context) (trial, error) {
		pool, err := spawner.NewPool(ctx, spawner.Config{Command: command, Workers: 1})
		if err != nil {
			return trial{}, err
		}
		return trial{work: itemWork(func(ctx context.Context) error { return readItems(ctx, pool, itemsPerJob) }), stop: pool.Close}, nil
	}}
}

// readItems streams so many items from one job, and checks them.
func readItems(ctx context.Context, pool *spawner.Pool, count int) error {
	i := 0
	for got, err := range wproto.Stream[Receipt](ctx, pool, "receipts", []int{count}) {
		if err != nil {
			return err
		}
		if err := checkItem(i, got); err != nil {
			return err
		}
		i++
	}
	if i != count {
		return fmt.Errorf("wrong result: %d items, want %d", i, count)
	}
	return nil
}

// bareLines has no protocol: a loop writes each item as a line, and the pipe holds it back.
func bareLines(language string, command ...string) contender {
	return contender{"bare JSON lines from " + language, func(ctx context.Context) (trial, error) {
		c := new(cleanup)
		pipes, err := spawn(ctx, c, command)
		if err != nil {
			return trial{}, c.abort(err)
		}
		c.add(pipes.Close)
		lines := bufio.NewReaderSize(pipes, 64<<10)
		return trial{work: itemWork(func(context.Context) error {
			if _, err := fmt.Fprintln(pipes, itemsPerJob); err != nil {
				return err
			}
			for i := range itemsPerJob {
				line, err := lines.ReadSlice('\n')
				if err != nil {
					return err
				}
				var got Receipt
				if err := errors.Join(json.Unmarshal(line, &got), checkItem(i, got)); err != nil {
					return err
				}
			}
			return nil
		}), stop: c.run}, nil
	}}
}
