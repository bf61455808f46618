package submit

import (
	"fmt"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// MainPool is the name of the pool that a Runner's own jobs go to.
const MainPool = "main"

// NamedPool is a further pool, for nested jobs.
type NamedPool struct {
	Name    string
	Command []string
}

// link lets a pool be named before it starts, so that pools can name each other.
type link struct{ wproto.Runner }

// StartPools starts the main pool and then the named ones, which differ from it only in their command and have no args.
func StartPools(cfg spawner.Config, others []NamedPool, opts Options) (*Runner, error) {
	var pools []*spawner.Pool
	all := append([]NamedPool{{MainPool, cfg.Command}}, others...)
	links := make([]link, len(all))
	cfg.Pools = map[string]wproto.Runner{}
	for i, named := range all {
		cfg.Pools[named.Name] = &links[i]
	}
	for i, named := range all {
		cfg.Command = named.Command
		if len(others) > 0 {
			cfg.Name = named.Name
		}
		pool, err := spawner.NewPool(opts.FirstSignal, cfg)
		if err != nil {
			closeAll(pools)
			if i > 0 {
				err = fmt.Errorf("--pool %s: %w", named.Name, err)
			}
			return nil, err
		}
		links[i].Runner = pool
		pools = append(pools, pool)
		cfg.Args = nil
	}
	r := &Runner{target: pools[0], pools: pools, opts: opts}
	r.start()
	return r, nil
}

func closeAll(pools []*spawner.Pool) {
	for _, pool := range pools {
		_ = pool.Close() // never fails
	}
}
