package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/wproto/wproto/internal/submit"
)

// namedPools is the value of --pool.
type namedPools []submit.NamedPool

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
	if name == submit.MainPool || slices.ContainsFunc(*n, func(p submit.NamedPool) bool { return p.Name == name }) {
		return fmt.Errorf("there is already a pool named %q", name)
	}
	*n = append(*n, submit.NamedPool{Name: name, Command: command})
	return nil
}

func (*namedPools) String() string { return "" }
func (*namedPools) Type() string   { return "pool" }
