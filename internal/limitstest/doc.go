// Package limitstest holds tests of what happens at a limit and just past it: the limits that the manual states, and
// the system's on processes.
package limitstest
