package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const fpmConfig = `[global]
error_log = /dev/null
[bench]
listen = %q
pm = static
pm.max_children = 2
`

// startFPM runs the script command[0] on a PHP-FPM of its own, with opcache on. A kept-alive connection
// holds one of FPM's processes, so there is one connection for each worker.
func startFPM(ctx context.Context, c *cleanup, workers int, command []string) (orderFunc, error) {
	script, err := filepath.Abs(command[0])
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "wproto-bench")
	if err != nil {
		return nil, err
	}
	c.add(func() error { return os.RemoveAll(dir) })
	socket, config := filepath.Join(dir, "fpm.sock"), filepath.Join(dir, "fpm.conf")
	if err := os.WriteFile(config, fmt.Appendf(nil, fpmConfig, socket), 0o600); err != nil {
		return nil, err
	}
	if err := runFPM(ctx, c, config); err != nil {
		return nil, err
	}

	idle := make(chan exchange, workers)
	for range workers {
		conn, err := net.Dial("unix", socket)
		if err != nil {
			return nil, err
		}
		c.add(conn.Close)
		idle <- fastCGI(conn, script)
	}
	return inTurn[Order, Receipt](idle), nil
}

// runFPM returns once the server says that it is ready.
func runFPM(ctx context.Context, c *cleanup, config string) error {
	program := "php-fpm"
	if versioned, _ := filepath.Glob("/usr/sbin/php-fpm*"); len(versioned) > 0 { // Debian's name
		program = versioned[len(versioned)-1]
	}
	cmd := exec.CommandContext(ctx, program, "--nodaemonize", "--force-stderr", "--allow-to-run-as-root",
		"--fpm-config", config, "-d", "opcache.enable=1", "-d", "opcache.file_update_protection=0")
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	c.add(func() error { return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait()) })

	var said []string
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if strings.Contains(lines.Text(), "ready to handle connections") {
			return nil
		}
		said = append(said, lines.Text())
	}
	return fmt.Errorf("%s did not start: %s", program, strings.Join(said, "\n"))
}
