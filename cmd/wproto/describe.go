package main

import (
	"encoding/json"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/wproto/wproto/internal/text"
	"github.com/wproto/wproto/protocol"
	"github.com/wproto/wproto/spawner"
)

func describeCommand(con *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "describe [flags] -- CMD...",
		Short: "List a worker's methods, with their parameters and doc comments",
		Example: `  wproto describe -- php worker.php
  wproto describe --json -- ./worker | jq -r '.[].name'`,
	}
	flags := addStartFlags(cmd, addProcessFlags(cmd))
	asJSON := cmd.Flags().Bool("json", false, "print the methods as one JSON list")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cfg, err := flags.parse(cmd, args, con)
		if err != nil {
			return err
		}
		methods, err := askMethods(cfg)
		switch {
		case err != nil:
			return err
		case len(methods) == 0:
			return failure(errors.New("the worker lists no methods in its handshake, though it may have some"))
		case *asJSON:
			list, _ := json.Marshal(methods) // strings and booleans
			return con.show(string(list) + "\n")
		}
		return con.show(methodList(methods))
	}
	return cmd
}

// askMethods starts a worker for its handshake alone.
func askMethods(cfg spawner.Config) ([]protocol.Method, error) {
	sig := watchSignals()
	pool, err := spawner.NewPool(sig.first, cfg)
	if err != nil {
		return nil, startFailure(err, sig)
	}
	methods := pool.Methods()
	_ = pool.Shutdown(sig.first) // it fails only when its context ends
	if sig.first.Err() != nil {
		return nil, exitWith(exitInterrupted)
	}
	return methods, nil
}

// methodList gives each method a line, with its doc comment indented below.
func methodList(methods []protocol.Method) string {
	var b strings.Builder
	for _, method := range methods {
		params := make([]string, len(method.Params))
		for i, param := range method.Params {
			params[i] = param.Name
			if !param.Required {
				params[i] += "?"
			}
			if param.Type != "" {
				params[i] += ": " + param.Type
			}
		}
		b.WriteString(text.Line(method.Name+"("+strings.Join(params, ", ")+")") + "\n")
		for line := range strings.Lines(strings.TrimSpace(method.Doc)) {
			b.WriteString(text.Printable(strings.TrimRight("    "+line, " \r\n")) + "\n")
		}
	}
	return b.String()
}
