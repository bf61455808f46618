package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/wproto/wproto/spawner"
)

func php(t *testing.T, args ...string) {
	out, err := exec.Command("php", args...).CombinedOutput()
	require.NoError(t, err, "%s", out)
}

func deploy(t *testing.T, root, release string) {
	require.NoError(t, os.CopyFS(filepath.Join(root, release), os.DirFS("app")))
	require.NoError(t, os.Symlink(release, filepath.Join(root, "next")))
	require.NoError(t, os.Rename(filepath.Join(root, "next"), filepath.Join(root, "current")))
}

func TestService(t *testing.T) {
	sdk, err := filepath.Abs("../../sdk/php/autoload.php")
	require.NoError(t, err)
	t.Setenv("SDK_AUTOLOAD", sdk)
	for _, isolate := range []bool{false, true} {
		t.Run(fmt.Sprint("isolate=", isolate), func(t *testing.T) { testService(t, isolate) })
	}
}

func testService(t *testing.T, isolate bool) {
	root := t.TempDir()
	php(t, "seed.php", root)
	deploy(t, root, "v1")
	pool, err := start(t.Context(), root, isolate)
	require.NoError(t, err)
	defer pool.Close()
	server := httptest.NewServer(routes(pool))
	defer server.Close()
	post := func(tenant, body string) string {
		reply, err := http.Post(server.URL+"/"+tenant+"/price", "application/json", strings.NewReader(body))
		require.NoError(t, err)
		defer reply.Body.Close()
		text, err := io.ReadAll(reply.Body)
		require.NoError(t, err)
		return fmt.Sprint(reply.StatusCode, " ", strings.TrimSpace(string(text)))
	}
	const anvils = `{"items": {"anvil": 2}, "coupon": "SPRING"}`

	// Nothing is left in the basket by an earlier job, even by one that failed halfway.
	for range 4 {
		require.Equal(t, `200 {"cents":9000,"release":"v1"}`, post("acme", anvils))
		require.Equal(t, "422 no product laser", post("acme", `{"items": {"anvil": 1, "laser": 1}}`))
		require.Equal(t, `200 {"cents":12000,"release":"v1"}`, post("globex", anvils))
	}
	require.Equal(t, `200 {"cents":171000,"release":"v1"}`, post("globex", `{"items": {"laser": 2}}`))
	require.Equal(t, "404 unknown tenant", post("initech", anvils))
	require.Contains(t, post("acme", "{"), "400 ")

	// A replaced database is seen only through a new connection.
	staged := filepath.Join(t.TempDir(), "acme.sqlite")
	php(t, "seed.php", filepath.Dir(staged))
	php(t, "-r", `(new PDO("sqlite:$argv[1]"))->exec('UPDATE products SET cents = 1000');`, staged)
	require.NoError(t, os.Rename(staged, filepath.Join(root, "acme.sqlite")))
	require.Equal(t, `200 {"cents":1800,"release":"v1"}`, post("acme", anvils))

	// Requests are answered all through a deploy.
	deploy(t, root, "v2")
	reloaded := make(chan error, 1)
	go func() { reloaded <- pool.Reload(t.Context(), spawner.Config{}) }()
	for len(reloaded) == 0 {
		require.Contains(t, post("acme", anvils), `200 {"cents":1800,`)
	}
	require.NoError(t, <-reloaded)
	require.Equal(t, `200 {"cents":1800,"release":"v2"}`, post("acme", anvils))

	deploy(t, root, "broken")
	require.NoError(t, os.Remove(filepath.Join(root, "broken/src/Basket.php")))
	require.Error(t, pool.Reload(t.Context(), spawner.Config{}))
	require.Equal(t, `200 {"cents":1800,"release":"v2"}`, post("acme", anvils))
}
