package main

import (
	"fmt"
	"os"
	"slices"
	"syscall"

	"github.com/spf13/cobra"
)

// restartAsDaemon runs this command line again, on the same stdio and in a session of its own, and does not wait.
func restartAsDaemon(cmd *cobra.Command, command []string) error {
	flagsEnd := len(os.Args)
	if cmd.ArgsLenAtDash() >= 0 {
		flagsEnd -= len(command) + 1
	}
	self, err := os.Executable()
	if err == nil {
		_, err = os.StartProcess(self, slices.Insert(slices.Clone(os.Args), flagsEnd, "--daemon=false"), &os.ProcAttr{
			Files: []*os.File{os.Stdin, os.Stdout, os.Stderr},
			Sys:   &syscall.SysProcAttr{Setsid: true},
		})
	}
	if err != nil {
		return failure(fmt.Errorf("--daemon: %w", err))
	}
	return nil
}
