package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// mainPool is the name of the pool whose command comes after --.
const mainPool = "main"

// namedPool is one --pool flag.
type namedPool struct {
	name    string
	command []string
}

// namedPools is the value of --pool.
type namedPools []namedPool

func (n *namedPools) Set(text string) error {
	name, line, _ := strings.Cut(text, "=")
	var command []string
	if !strings.HasPrefix(line, "[") {
		command = strings.Fields(line)
	} else if err := json.Unmarshal([]byte(line), &command); err != nil {
		return fmt.Errorf("the command is not a JSON list of strings: %w", err)
	}
	if name == "" || len(command) == 0 {
		return errors.New("expected a name and a command, as in 'images=php images.php'")
	}
	if name == mainPool || slices.ContainsFunc(*n, func(p namedPool) bool { return p.name == name }) {
		return fmt.Errorf("there is already a pool named %q", name)
	}
	*n = append(*n, namedPool{name, command})
	return nil
}

func (*namedPools) String() string { return "" }
func (*namedPools) Type() string   { return "pool" }

// link lets a pool be named before it starts, so that pools can name each other.
type link struct{ wproto.Runner }

// start starts the main pool and then the named ones, which differ from it only in their command and have no args.
func (n namedPools) start(ctx context.Context, cfg spawner.Config) (pools []*spawner.Pool, _ error) {
	all := append(namedPools{{mainPool, cfg.Command}}, n...)
	links := make([]link, len(all))
	cfg.Pools = map[string]wproto.Runner{}
	for i, named := range all {
		cfg.Pools[named.name] = &links[i]
	}
	for i, named := range all {
		cfg.Command = named.command
		if len(n) > 0 {
			cfg.Name = named.name
		}
		pool, err := spawner.NewPool(ctx, cfg)
		if err != nil {
			closeAll(pools)
			if i > 0 {
				err = fmt.Errorf("--pool %s: %w", named.name, err)
			}
			return nil, err
		}
		links[i].Runner, pools, cfg.Args = pool, append(pools, pool), nil
	}
	return pools, nil
}

func closeAll(pools []*spawner.Pool) {
	for _, pool := range pools {
		_ = pool.Close() // never fails
	}
}
