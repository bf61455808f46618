package jobfile

import (
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	journalSuffix = ".resume"
	planVersion   = 2 // version 1 has no id, and no outcomes after the plan
)

// plan is what must stay the same for the outcomes of two runs to belong in one file. It heads that file's journal.
type plan struct {
	Version int      `json:"version"`
	ID      string   `json:"id"` // begins the ids of the jobs on a queue
	Input   string   `json:"input_sha256"`
	Method  string   `json:"method,omitempty"`
	Command []string `json:"command,omitempty"`
	Mode    []string `json:"mode,omitempty"`
}

func (s *Spec) plan(input io.Reader) (plan, error) {
	hash := sha256.New()
	_, err := io.Copy(hash, input)
	p := plan{Version: planVersion, ID: rand.Text(), Input: hex.EncodeToString(hash.Sum(nil))}
	if s.Command != nil {
		p.Command, p.Mode = s.Command.Args, append(p.Mode, "--exec")
	} else {
		p.Method = s.Method
	}
	if s.Capture {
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

// line returns the plan as it is saved.
func (p *plan) line() []byte {
	data, _ := json.Marshal(p) // strings and a number
	return append(data, '\n')
}

// match compares p with the plan that was saved at path. It returns that plan's id, or says how they differ.
func (p *plan) match(path string, data []byte) (id string, _ error) {
	saved := plan{ID: p.ID}
	err := json.Unmarshal(data, &saved)
	switch {
	case saved.Version > planVersion:
		return "", fmt.Errorf("%s has format version %d, and this wproto reads up to version %d", path, saved.Version, planVersion)
	case err != nil || saved.Version < 1:
		return "", fmt.Errorf("%s is damaged", path)
	case !slices.Equal(saved.Mode, p.Mode):
		return "", fmt.Errorf("the mode has changed from %q to %q", saved.Mode, p.Mode)
	case saved.Method != p.Method:
		return "", fmt.Errorf("the method has changed from %q to %q", saved.Method, p.Method)
	case !slices.Equal(saved.Command, p.Command):
		return "", fmt.Errorf("the command has changed from %q to %q", saved.Command, p.Command)
	case saved.Input != p.Input:
		return "", errors.New("the input has changed")
	}
	return saved.ID, nil
}
