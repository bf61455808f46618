// Package sdk holds the sources that a PHP, Python or Node worker needs at run time, for wproto init to copy.
// No library package imports it. The Go SDK is sdk/go.
package sdk

import "embed"

// Sources has the files under their paths in this directory.
//
//go:embed php/autoload.php php/src python/wproto/*.py python/wproto/py.typed node/src
var Sources embed.FS
