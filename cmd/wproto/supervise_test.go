package main

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// observed is a serve with --metrics.
type observed struct {
	*running
	url string
}

func observe(t *testing.T, args ...string) observed {
	r := start(t, append([]string{"serve", "--metrics", "127.0.0.1:0"}, args...)...)
	t.Cleanup(func() {
		r.signal(syscall.SIGTERM)
		assert.Equal(t, 0, r.status())
	})
	_, url, _ := strings.Cut(r.await(r.stderr, "serving metrics"), "url=")
	return observed{r, strings.TrimSuffix(url, "/metrics")}
}

// shows waits until a page, which starts with its HTTP status, has the text.
func (o observed) shows(path, text string) {
	o.t.Helper()
	require.EventuallyWithT(o.t, func(t *assert.CollectT) {
		response, err := http.Get(o.url + path)
		require.NoError(t, err)
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		require.Contains(t, response.Status+"\n"+string(body), text)
	}, 10*time.Second, 10*time.Millisecond)
}

// pid runs a job, and returns its reply.
func (r *running) pid() string {
	r.send(`{"jsonrpc":"2.0","id":1,"method":"pid"}` + "\n")
	reply := r.await(r.stdout, `"id":1`)
	require.Contains(r.t, reply, `"result"`)
	return reply
}

// breakable returns flags for workers that fail to start from the call of the function on.
func breakable(t *testing.T) (flag string, breakCode func()) {
	dir := t.TempDir()
	code := filepath.Join(dir, "code.php")
	require.NoError(t, os.WriteFile(code, nil, 0o600))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "code.ini"), []byte("auto_prepend_file="+code), 0o600))
	return "--env=PHP_INI_SCAN_DIR=:" + dir, func() {
		require.NoError(t, os.WriteFile(code, []byte(`<?php fwrite(STDERR, "bad deploy\n"); exit(1);`), 0o600))
	}
}

func TestServeReloads(t *testing.T) {
	flag, breakCode := breakable(t)
	o := observe(t, "-j", "1", flag)
	o.signal(syscall.SIGHUP) // there is no pool yet
	o.shows("/healthz", "200 OK")
	o.shows("/metrics", `wproto_workers{pool="serve"} 0`)
	old := o.pid()

	o.signal(syscall.SIGHUP)
	o.await(o.stderr, "reloaded")
	require.NotEqual(t, old, o.pid())

	breakCode()
	o.signal(syscall.SIGHUP)
	o.await(o.stderr, "the reload failed")
	o.pid()
	o.shows("/healthz", "200 OK")
	o.shows("/metrics", `wproto_jobs_total{pool="serve",status="completed"} 3`)
}

func TestServeIsUnhealthyWithoutWorkers(t *testing.T) {
	flag, breakCode := breakable(t)
	o := observe(t, "-j", "1", flag)
	o.pid()
	breakCode()
	o.send(`{"jsonrpc":"2.0","id":2,"method":"exit","params":[1]}` + "\n")
	o.shows("/healthz", "503")
	o.shows("/healthz", "bad deploy")
}

func TestServeRecycles(t *testing.T) {
	for _, flag := range []string{"--max-jobs=3", "--max-age=100ms", "--max-memory=1MiB"} {
		t.Run(flag, func(t *testing.T) {
			o := observe(t, "-j", "1", flag)
			for first, end := o.pid(), time.Now().Add(10*time.Second); o.pid() == first; {
				require.True(t, time.Now().Before(end), "the worker was not replaced")
			}
		})
	}
}

func TestServeStopsIdleWorkers(t *testing.T) {
	o := observe(t, "-j", "3", "--idle-timeout", "20ms", "--min-workers", "2")
	o.pid()
	o.shows("/metrics", `wproto_workers{pool="serve"} 2`)
}
