package testkit

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// natsTool is the directory under $TOOLS in which the Makefile installs the server.
const natsTool = "nats-server-v2.15.4"

// NATSServer is a real nats-server with JetStream, on a loopback port.
type NATSServer struct {
	URL  string
	Name string // in a cluster

	dir     string
	config  []string
	address string
	process *exec.Cmd
}

// NATS starts a server that lasts as long as the test. Each config is a line to add to its configuration file, or
// after the prefix "jetstream." to that block of it.
func NATS(t testing.TB, config ...string) *NATSServer {
	t.Helper()
	s, err := StartNATS(t.TempDir(), config...)
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

// NATSCluster starts n servers that form one cluster, which may not have a leader yet.
func NATSCluster(t testing.TB, n int, config ...string) []*NATSServer {
	t.Helper()
	addresses, routes := make([]string, n), make([]string, n)
	for i := range n {
		addresses[i] = FreeAddress(t)
		routes[i] = strconv.Quote("nats://" + addresses[i])
	}
	servers := make([]*NATSServer, n)
	for i := range n {
		name := "s" + strconv.Itoa(i)
		member := fmt.Sprintf("server_name: %s\ncluster { name: c, listen: %q, routes: [%s] }", name, addresses[i], strings.Join(routes, ", "))
		s := &NATSServer{Name: name, dir: t.TempDir(), config: append([]string{member}, config...), address: FreeAddress(t)}
		s.URL = "nats://" + s.address
		require.NoError(t, s.start())
		t.Cleanup(s.Stop)
		servers[i] = s
	}
	return servers
}

// FreeAddress returns a loopback address at which nothing listens. Its port is below those that the system hands out,
// so no connection takes it before a server does, or while that is down.
func FreeAddress(t testing.TB) string {
	t.Helper()
	for range 1000 {
		listener, err := net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(10000+(os.Getpid()*61+int(ports.Add(1)))%20000))
		if err == nil {
			require.NoError(t, listener.Close())
			return listener.Addr().String()
		}
	}
	t.Fatal("no port is free")
	return ""
}

// ports counts the ports that FreeAddress has tried.
var ports atomic.Int64

// StartNATS starts a server that keeps its files in dir. The caller must Stop it.
func StartNATS(dir string, config ...string) (*NATSServer, error) {
	s := &NATSServer{dir: dir, config: config, address: "127.0.0.1:-1"}
	err := s.start()
	s.URL = "nats://" + s.address
	return s, err
}

// Stop kills the server, if it is running, and waits for its end.
func (s *NATSServer) Stop() { s.end(syscall.SIGKILL) }

// Restart shuts the server down, if it is running, and starts it again with the same port and store.
func (s *NATSServer) Restart(t testing.TB) {
	t.Helper()
	s.end(syscall.SIGTERM)
	require.NoError(t, s.start())
}

// Configure adds lines to the configuration that the server will have from its next start.
func (s *NATSServer) Configure(config ...string) { s.config = append(s.config, config...) }

// Wipe kills the server, and starts it again with the same port and an empty store.
func (s *NATSServer) Wipe(t testing.TB) {
	t.Helper()
	s.Stop()
	require.NoError(t, os.RemoveAll(filepath.Join(s.dir, "jetstream")))
	require.NoError(t, s.start())
}

// Freeze returns once the server's process has stopped running. Its connections stay open.
func (s *NATSServer) Freeze(t testing.TB) {
	t.Helper()
	require.NoError(t, s.process.Process.Signal(syscall.SIGSTOP))
	_, err := syscall.Wait4(s.process.Process.Pid, nil, syscall.WUNTRACED, nil)
	require.NoError(t, err)
}

// Thaw lets a frozen server run on.
func (s *NATSServer) Thaw(t testing.TB) {
	t.Helper()
	require.NoError(t, s.process.Process.Signal(syscall.SIGCONT))
}

func (s *NATSServer) end(signal os.Signal) {
	if s.process != nil {
		_ = s.process.Process.Signal(signal)
		_ = s.process.Wait()
		s.process = nil
	}
}

func (s *NATSServer) start() error {
	tools := os.Getenv("TOOLS")
	if tools == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return err
		}
		tools = filepath.Join(cache, "wproto-tools")
	}
	file := filepath.Join(s.dir, "nats.conf")
	var top, jetstream string
	for _, line := range s.config {
		if inner, ok := strings.CutPrefix(line, "jetstream."); ok {
			jetstream += inner + "\n"
		} else {
			top += line + "\n"
		}
	}
	config := fmt.Sprintf("listen: %q\njetstream {\nstore_dir: %q\n%s}\n%s", s.address, s.dir, jetstream, top)
	if err := os.WriteFile(file, []byte(config), 0o600); err != nil {
		return err
	}
	process := exec.Command(filepath.Join(tools, natsTool, "nats-server"), "-c", file)
	log, err := process.StderrPipe()
	if err != nil {
		return err
	}
	if err := process.Start(); err != nil {
		return fmt.Errorf(`nats-server, which "make test" installs: %w`, err)
	}
	s.process = process
	defer time.AfterFunc(Patience, func() { _ = process.Process.Kill() }).Stop()

	var said []string
	for lines := bufio.NewScanner(log); lines.Scan(); {
		said = append(said, lines.Text())
		if _, address, ok := strings.Cut(lines.Text(), "Listening for client connections on "); ok {
			_, port, _ := net.SplitHostPort(address)
			s.address = "127.0.0.1:" + port
		}
		if strings.HasSuffix(lines.Text(), "Server is ready") {
			go func() { _, _ = io.Copy(io.Discard, log) }()
			return nil
		}
	}
	s.Stop()
	return fmt.Errorf("nats-server did not start:\n%s", strings.Join(said, "\n"))
}
