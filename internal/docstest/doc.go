// Package docstest checks the manual: its links resolve, and its examples do what it shows.
package docstest
