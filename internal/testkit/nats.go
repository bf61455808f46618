package testkit

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// natsTool is the directory under $TOOLS in which the Makefile installs the server.
const natsTool = "nats-server-v2.15.3"

// NATSServer is a real nats-server with JetStream, on a loopback port.
type NATSServer struct {
	URL string

	dir     string
	config  []string
	address string
	process *exec.Cmd
}

// NATS starts a server that lasts as long as the test. Each config is a line to add to its configuration file.
func NATS(t testing.TB, config ...string) *NATSServer {
	t.Helper()
	s, err := StartNATS(t.TempDir(), config...)
	require.NoError(t, err)
	t.Cleanup(s.Stop)
	return s
}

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
	config := fmt.Sprintf("listen: %q\njetstream { store_dir: %q }\n%s\n", s.address, s.dir, strings.Join(s.config, "\n"))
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
