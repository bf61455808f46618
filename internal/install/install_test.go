package install

import (
	"debug/elf"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
)

// shell runs a script in a new directory, and returns its stdout.
func shell(t *testing.T, env []string, script string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), "bash", "-euo", "pipefail", "-c", script)
	cmd.Dir, cmd.Env, cmd.Stderr = t.TempDir(), append(os.Environ(), env...), &stderr
	out, err := cmd.Output()
	require.NoError(t, err, "%s%s", out, &stderr)
	return strings.TrimSpace(string(out))
}

// Each worker is the one that init writes, without the copy of the SDK, and importing the installed one.
const (
	php = `
		wproto init php . && rm -r wproto && sed -i 's#/wproto/autoload#/vendor/autoload#' worker.php
		echo '{"repositories": {"packagist.org": false}}' >composer.json
		export COMPOSER_HOME=$PWD/.composer COMPOSER_NO_INTERACTION=1 COMPOSER_ALLOW_SUPERUSER=1
		worker='php worker.php'`
	python = `
		wproto init python . && rm -r wproto
		python3 -m venv --without-pip venv
		pip() { python3 -m pip --python venv/bin/python --disable-pip-version-check "$@"; }
		worker='venv/bin/python worker.py'`
	node = `
		wproto init node . && rm -r wproto && sed -i 's#./wproto/index.js#wproto#' worker.mjs
		echo '{}' >package.json
		export npm_config_cache=$PWD/.npm npm_config_offline=true npm_config_audit=false
		worker='node worker.mjs'`
	// Go finds wproto at the git URL, and its dependencies among those that are already downloaded.
	golang = `
		wproto init go . --clone "$REPO"
		export GOPROXY=file://$(go env GOMODCACHE)/cache/download GOSUMDB=off GOPRIVATE=github.com/wproto/wproto
		export GOMODCACHE=$PWD/.modules GOBIN=$PWD/bin GOFLAGS='-modcacherw -trimpath' CGO_ENABLED=0
		export GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=url.$URL.insteadOf GIT_CONFIG_VALUE_0=https://github.com/wproto/wproto
		worker=./worker`
)

func TestInstall(t *testing.T) {
	repo := filepath.Join(t.TempDir(), "wproto.git")
	env := []string{
		"SOURCE=" + testkit.Path("."), "REPO=" + repo, "URL=file://" + repo, "DIST=" + repo + "/dist",
		"PATH=" + repo + "/dist:" + os.Getenv("PATH"), "GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL=/dev/null",
	}
	// Looking at each file keeps the go command from reusing this test's result after a change.
	for name := range strings.SplitSeq(shell(t, env, `git -C "$SOURCE" ls-files`), "\n") {
		_, _ = os.Stat(testkit.Path(name))
	}
	// The repository has the tracked files alone, as they now are.
	version := shell(t, env, `
		git init -q -b main "$REPO" && cd "$REPO"
		git -C "$SOURCE" ls-files -z | tar -C "$SOURCE" --null --ignore-failed-read -cT - | tar -x
		git add . && git -c user.name=test -c user.email=test@localhost commit -qm test
		scripts/dist >&2
		git status --porcelain | diff /dev/null - >&2
		jq -r .version package.json`)

	t.Run("binary", func(t *testing.T) {
		require.Contains(t, shell(t, env, "wproto --version"), version)
		binary, err := elf.Open(repo + "/dist/wproto")
		require.NoError(t, err)
		defer binary.Close()
		require.Nil(t, binary.Section(".interp"), "a static binary names no loader")
	})

	for _, c := range []struct{ name, setup, install string }{
		{"composer package", php, `composer config repositories.wproto artifact "$DIST" && composer require wproto/wproto`},
		{"composer git", php, `composer config repositories.wproto vcs "$URL" && composer require wproto/wproto:dev-main`},
		{"pip package", python, `pip install --no-index "$DIST"/wproto-*.whl`},
		{"pip git", python, `pip install "git+$URL#subdirectory=sdk/python"`},
		{"npm package", node, `npm install "$DIST"/wproto-*.tgz`},
		{"npm git", node, `npm install "git+$URL"`},
		{"go clone", golang, `go build -o worker`},
		{"go git", golang, `
			rm go.mod go.sum && go mod init worker
			go get github.com/wproto/wproto/sdk/go@main && go build -o worker
			go get github.com/wproto/wproto/spawner@main && go build github.com/wproto/wproto/spawner
			go install github.com/wproto/wproto/cmd/wproto@main
			wproto() { bin/wproto "$@"; }`},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			require.Equal(t, "5", shell(t, env, "{"+c.setup+"\n"+c.install+"\n} >&2\nwproto call add '{\"a\":2,\"b\":3}' -- $worker"))
		})
	}
}
