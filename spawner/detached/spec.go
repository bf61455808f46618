package detached

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/spawner"
)

// Spec describes a detached job. Nothing in it is ignored: [Store.Start] refuses, by name, a field that needs the starter
// to stay.
type Spec struct {
	// Request is the job: [wproto.RunCommand], or a method of the worker. It cannot have an ID, a Pool, an Input, or any
	// of the fields that ask for updates or output.
	Request wproto.Request
	// Config describes its pool, which has one worker by default, and can be empty for a command. It cannot have Pools,
	// OnEvent or a Logger.
	Config spawner.Config
	// Retry, if set, gives the job more tries.
	Retry *wproto.RetryPolicy
	// Log is a file that the job's output and the pool's log are appended to; by default, one beside its record.
	Log string
}

// check names each field that is set and cannot reach the supervisor. A field that is added to Request is refused until
// the order carries it.
func (s *Spec) check() error {
	var errs []error
	refuse := func(name string) { errs = append(errs, fmt.Errorf("a detached job cannot have %s", name)) }
	for field, value := range reflect.ValueOf(s.Request).Fields() {
		_, carried := reflect.TypeFor[request]().FieldByName(field.Name)
		if !carried && !value.IsZero() {
			refuse("Request." + field.Name)
		}
	}
	local := []reflect.Kind{reflect.Func, reflect.Interface, reflect.Chan}
	for field, value := range reflect.ValueOf(s.Config).Fields() {
		if slices.Contains(local, field.Type.Kind()) && field.Name != "Args" && !value.IsZero() {
			refuse("Config." + field.Name)
		}
	}
	if len(s.Config.Pools) > 0 {
		refuse("Config.Pools")
	}
	return errors.Join(errs...)
}

// program returns the name of what the job runs.
func (s *Spec) program() string {
	argv := s.Config.Command
	if s.Request.Method == wproto.RunCommand {
		var command struct {
			Args []string `json:"args"`
		}
		_ = s.Request.Params.Decode(&command) // the pool says what is wrong with it
		argv = command.Args
	}
	return cmp.Or(argv[:min(len(argv), 1)]...)
}
