package main

import (
	"context"
	"net/rpc"
	"os/exec"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-plugin"
)

var (
	pluginHandshake = plugin.HandshakeConfig{ProtocolVersion: 1, MagicCookieKey: "BENCH_PLUGIN", MagicCookieValue: "orders"}
	plugins         = plugin.PluginSet{"orders": orderPlugin{}}
)

// orderPlugin is served over net/rpc, go-plugin's default protocol.
type orderPlugin struct{}

func (p orderPlugin) Server(*plugin.MuxBroker) (any, error) { return p, nil }

func (orderPlugin) Client(_ *plugin.MuxBroker, client *rpc.Client) (any, error) {
	return orderFunc(func(_ context.Context, o Order) (r Receipt, err error) {
		err = client.Call("Plugin.Total", o, &r)
		return r, err
	}), nil
}

func (orderPlugin) Total(o Order, r *Receipt) error {
	*r = total(o)
	return nil
}

func servePlugin() {
	plugin.Serve(&plugin.ServeConfig{HandshakeConfig: pluginHandshake, Plugins: plugins})
}

func startPlugin(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	return roundRobin(workers, func() (orderFunc, error) {
		client := plugin.NewClient(&plugin.ClientConfig{
			HandshakeConfig: pluginHandshake,
			Plugins:         plugins,
			Cmd:             exec.CommandContext(ctx, command[0], command[1:]...),
			Logger:          hclog.NewNullLogger(),
		})
		c.add(func() error { client.Kill(); return nil })
		conn, err := client.Client()
		if err != nil {
			return nil, err
		}
		call, err := conn.Dispense("orders")
		if err != nil {
			return nil, err
		}
		return call.(orderFunc), nil
	})
}

// roundRobin makes a pool for a peer that has none. Each worker carries many calls at once.
func roundRobin(workers int, start func() (orderFunc, error)) (orderFunc, error) {
	calls := make([]orderFunc, workers)
	for i := range calls {
		var err error
		if calls[i], err = start(); err != nil {
			return nil, err
		}
	}
	var turn atomic.Uint64
	return func(ctx context.Context, o Order) (Receipt, error) {
		return calls[turn.Add(1)%uint64(workers)](ctx, o)
	}, nil
}
