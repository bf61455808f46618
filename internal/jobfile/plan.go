package jobfile

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/google/renameio/v2"
)

const (
	planSuffix  = ".resume"
	planVersion = 1
)

// plan is what must stay the same for the outcomes of two runs to belong in one file. It is saved beside that file.
type plan struct {
	Version int      `json:"version"`
	Input   string   `json:"input_sha256"`
	Method  string   `json:"method,omitempty"`
	Command []string `json:"command,omitempty"`
	Mode    []string `json:"mode,omitempty"`
}

func (s *Spec) plan(input io.Reader) (plan, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, input)
	p := plan{Version: planVersion, Input: hex.EncodeToString(hash.Sum(nil))}
	if s.Command != nil {
		p.Command, p.Mode = s.Command.Args, append(p.Mode, "--exec")
	} else if p.Method = s.Method; s.Capture {
		p.Mode = append(p.Mode, "--job-output=capture")
	}
	if s.Lines != nil {
		p.Mode = append(p.Mode, "--lines="+*s.Lines)
	}
	if s.Unordered {
		p.Mode = append(p.Mode, "--unordered")
	}
	return p, err
}

func (p plan) save(path string) error {
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, append(data, '\n'), 0o666)
}

// matchSaved says how p differs from the plan at path, if it does.
func (p plan) matchSaved(path string) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("nothing says what input it came from: %w", err)
	}
	var saved plan
	err = json.Unmarshal(data, &saved)
	switch {
	case saved.Version != 0 && saved.Version != planVersion:
		return fmt.Errorf("%s has format version %d, and this wproto reads version %d", path, saved.Version, planVersion)
	case err != nil || saved.Version == 0:
		return fmt.Errorf("%s is damaged", path)
	case !slices.Equal(saved.Mode, p.Mode):
		return fmt.Errorf("the mode has changed from %q to %q", saved.Mode, p.Mode)
	case saved.Method != p.Method:
		return fmt.Errorf("the method has changed from %q to %q", saved.Method, p.Method)
	case !slices.Equal(saved.Command, p.Command):
		return fmt.Errorf("the command has changed from %q to %q", saved.Command, p.Command)
	case saved.Input != p.Input:
		return errors.New("the input has changed")
	}
	return nil
}
