package main

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// A Tree is nested JSON.
type Tree struct {
	Text string `json:"text"`
	Kids []Tree `json:"kids"`
}

func (t Tree) equal(u Tree) bool {
	return t.Text == u.Text && slices.EqualFunc(t.Kids, u.Kids, Tree.equal)
}

var (
	asciiText = strings.Repeat("Twenty-one characters", 5)
	worldText = strings.Repeat("Grüße, 世界 🌍", 5)
)

// makeTree returns about size bytes of JSON, with the text in each node.
func makeTree(size int, text string) Tree {
	t := Tree{text, []Tree{}}
	size -= len(text) + len(`{"text":"","kids":[]},`)
	for left := min(4, size/len(text)); left > 0; left-- {
		t.Kids = append(t.Kids, makeTree(size/left, text))
		size -= size / left
	}
	return t
}

// otherWorkers mirror trees, as the PHP one does.
var otherWorkers = []struct {
	language string
	command  []string
}{{"Go", goWorker("wproto")}, {"Python", pythonMatrix}, {"Node", nodeMatrix}}

// treeRows echo trees through two workers. Lock-step on PHP is the baseline for every language.
func treeRows() []row {
	echo := func(name string, size int, text string, command []string) row {
		return versus(name, 1, mirroring(subject, size, text, startMirror, command), mirroringLockStep("lock-step on PHP", size, text))
	}
	made := []row{
		echo("1 KiB of JSON, PHP", 1<<10, asciiText, matrixWorker),
		echo("1 MiB of JSON, PHP", 1<<20, asciiText, matrixWorker),
		echo("10 MiB of JSON, PHP", 10<<20, asciiText, matrixWorker),
		echo("64 KiB of non-ASCII JSON, PHP", 64<<10, worldText, matrixWorker),
	}
	for _, w := range otherWorkers {
		made = append(made, echo("1 KiB of JSON, "+w.language, 1<<10, asciiText, w.command),
			echo("1 MiB of JSON, "+w.language, 1<<20, asciiText, w.command),
			echo("10 MiB of JSON, "+w.language, 10<<20, asciiText, w.command))
	}
	return made
}

type (
	mirrorFunc    = func(context.Context, Tree) (Tree, error)
	mirrorStarter = func(ctx context.Context, c *cleanup, workers int, command []string) (mirrorFunc, error)
)

func startMirror(ctx context.Context, c *cleanup, workers int, command []string) (mirrorFunc, error) {
	pool, err := openPool(ctx, c, workers, command)
	if err != nil {
		return nil, err
	}
	return mirrorOn(pool), nil
}

func mirrorOn(pool *spawner.Pool) mirrorFunc {
	return func(ctx context.Context, t Tree) (Tree, error) { return wproto.Call[Tree](ctx, pool, "mirror", t) }
}

func checkMirror(ctx context.Context, mirror mirrorFunc, tree Tree) error {
	got, err := mirror(ctx, tree)
	if err == nil && !got.equal(tree) {
		return errors.New("wrong result: another tree came back")
	}
	return err
}

func mirroring(name string, size int, text string, start mirrorStarter, command []string) contender {
	return contender{name, func(ctx context.Context) (trial, error) {
		c := new(cleanup)
		mirror, err := start(ctx, c, 2, command)
		if err != nil {
			return trial{}, c.abort(err)
		}
		tree, callers := makeTree(size, text), min(max(2, (4<<20)/size), 256)
		work := func(ctx context.Context, length time.Duration) (int, error) {
			return drive(callers, length, func(int) error { return checkMirror(ctx, mirror, tree) })
		}
		return trial{work: work, stop: c.run}, nil
	}}
}

func mirroringLockStep(name string, size int, text string) contender {
	return mirroring(name, size, text, lockStepOf[Tree, Tree], []string{"php", "php/lockstep_matrix.php", "mirror"})
}
