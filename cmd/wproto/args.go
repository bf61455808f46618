package main

import (
	"fmt"

	"github.com/spf13/cobra"
)

// splitArgs parts a command's own arguments, of which the first least must be given, from the worker command.
func splitArgs(cmd *cobra.Command, args []string, least int, names ...string) (own, command []string, err error) {
	dash := cmd.ArgsLenAtDash()
	if dash < 0 {
		dash = len(args)
	}
	if dash < least {
		return nil, nil, fmt.Errorf("%s is missing", names[dash])
	}
	if dash > len(names) {
		return nil, nil, fmt.Errorf("unexpected argument %q: the command goes after --", args[len(names)])
	}
	return args[:dash], args[dash:], nil
}

// refuseFlags fails for the first of the flags that was given.
func refuseFlags(cmd *cobra.Command, why string, names ...string) error {
	for _, name := range names {
		if cmd.Flags().Changed(name) {
			return fmt.Errorf("--%s %s", name, why)
		}
	}
	return nil
}
