package main

import (
	"github.com/spf13/cobra"

	"github.com/wproto/wproto/spawner/detached"
)

// flagWords is what the shell offers for the flags that take one of a few words.
var flagWords = map[string][]string{
	"log-level": {"trace", "debug", "info", "warn", "error", "off"},
	"retry-on":  {"failed", "crashed", "timeout", "rejected"},
	"require":   {"plain", "core", "full"},
	"signal":    {"HUP", "INT", "QUIT", "KILL", "TERM", "USR1", "USR2", "STOP", "CONT"},
}

// addCompletion adds the completion command. Call it once root has its other commands and its output.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() } // so that an unknown shell is refused
			cmd.Example = `  source <(wproto completion bash)
  wproto completion fish > ~/.config/fish/completions/wproto.fish`
		}
		for flag, words := range flagWords {
			_ = cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)) // fails if cmd has no such flag
		}
	}
}

// completeJobID offers the ids of the detached jobs that can be read.
func completeJobID(_ *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	store, err := detached.Open("")
	if err == nil && len(args) == 0 {
		jobs, _ := store.ListBrief()
		for _, job := range jobs {
			ids = append(ids, job.ID)
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
