// Package install has only tests. They install what scripts/dist builds, and the repository itself, as a user would.
package install
