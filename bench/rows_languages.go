package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// languageRows time items and blobs on the SDKs that the headline rows for those leave out.
var languageRows = []row{
	itemRow("Go", goWorker("wproto"), barePHP),
	itemRow("Python", pythonMatrix, bareLines("Python", "python3", "python/bare_items.py"), barePHP),
	itemRow("Node", nodeMatrix, bareLines("Node", "node", "node/bare_items.js"), barePHP),
	blobRow("Python", 1, pythonMatrix),
	blobRow("Node", 1, nodeMatrix),
}

var (
	pythonMatrix = []string{"python3", "python/matrix.py"}
	nodeMatrix   = []string{"node", "node/matrix.js"}
	barePHP      = bareLines("PHP", "php", "php/bare_items.php")
)

// itemRow has its target against the first peer.
func itemRow(language string, command []string, peer contender, others ...contender) row {
	r := versus("items from "+language, 0.5, streaming(command), peer)
	r.contenders = append(r.contenders, others...)
	return r
}

func blobRow(language string, mib int, command []string) row {
	start := func(ctx context.Context, c *cleanup) (echoFunc, error) {
		pool, err := spawner.NewPool(ctx, spawner.Config{Command: command, Workers: 1})
		if err != nil {
			return nil, err
		}
		c.add(pool.Close)
		return func(ctx context.Context, data []byte) ([]byte, error) {
			return wproto.Call[[]byte](ctx, pool, "echo", map[string][]byte{"data": data})
		}, nil
	}
	return versus(fmt.Sprintf("%d MiB of bytes, %s", mib, language), 1,
		echoing(subject, mib<<20, start), echoing("lock-step on PHP", mib<<20, startFrameEcho))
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
		return trial{itemWork(func(context.Context) error {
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
		}), c.run}, nil
	}}
}
