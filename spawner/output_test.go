package spawner_test

import (
	"strings"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

// FRAME-4
func TestWhatAHandlerPrintsIsLoggedAndSparesItsResult(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, log := openOne(t, command)
		forged := `{"jsonrpc":"2.0","id":2,"result":"forged"}`
		for _, text := range []string{forged + "\n", "a line\n", "no newline"} {
			assert.Equal(t, "printed", testkit.Call[string](t, pool, "print", text))
		}
		require.NoError(t, pool.Close())
		for _, text := range []string{forged, "a line", "no newline"} {
			assert.Len(t, log.Find("="+text), 1, text)
		}
	})
}

// FRAME-4
func TestABannerIsLoggedAndTheWorkerStarts(t *testing.T) {
	for name, banner := range map[string]string{
		"line": "Deprecated: old\n", "no newline": "welcome", "BOM": "\uFEFF", "JSON": `{"level":"info"}` + "\n",
	} {
		t.Run(name, func(t *testing.T) {
			testkit.EachWorker(t, func(t *testing.T, command []string) {
				pool, log := open(t, spawner.Config{
					Command: testkit.Shell(`printf %s "$BANNER"; exec "$@"`, command...), Env: []string{"BANNER=" + banner},
				})
				assert.Equal(t, "1", echo(t, pool, "1"))
				log.Await(t, "stdout="+strings.TrimSpace(banner))
			})
		})
	}
}

// FRAME-4
func TestNoiseAroundAReplyIsLogged(t *testing.T) {
	pool, log := openOne(t, puppet(plain))
	for i, noise := range []string{
		"text\n", "glued", `{"level":"info"}` + "\n", `{"jsonrpc":"2.0","id":999,"result":0}` + "\n",
	} {
		assert.Equal(t, i+2, testkit.Call[int](t, pool, "say", noise+replyID), noise)
		log.Await(t, "stdout="+strings.TrimSpace(noise))
	}
}

// SPAWN-3
func TestMegabytesOfOutputNeverBlockAWorker(t *testing.T) {
	testkit.EachWire(t, func(t *testing.T, command []string) {
		pool, log := openOne(t, command)
		assert.Equal(t, "printed", testkit.Call[string](t, pool, "print", strings.Repeat("o", 1023)+"\n", strings.Repeat("e", 1024), 1024))
		require.NoError(t, pool.Close())
		logged := 0
		for _, record := range log.Find("worker output") {
			require.Less(t, len(record), 9<<10)
			logged += len(record) - strings.LastIndex(record, "=") - 1
		}
		assert.Equal(t, (1023+1024)*1024, logged)
	})
}

// stuckLogger takes no record until it is released.
type stuckLogger struct {
	hclog.Logger
	release chan struct{}
}

func (l stuckLogger) Log(level hclog.Level, msg string, args ...any) {
	<-l.release
	l.Logger.Log(level, msg, args...)
}

// SPAWN-3
func TestAStuckLoggerLosesRecordsButNoJobs(t *testing.T) {
	log, release := testkit.NewLog(hclog.Debug), make(chan struct{})
	pool, _ := open(t, spawner.Config{Command: testkit.PHP(t), Logger: stuckLogger{log, release}})
	assert.Equal(t, "printed", testkit.Call[string](t, pool, "print", "", strings.Repeat("e", 8192), 1500))
	close(release)
	log.Await(t, "the logger fell behind")
	assert.Less(t, len(log.Find("worker output")), 1100)
}

// SPAWN-4
func TestALastReplyAndLastWordsSurviveAnExit(t *testing.T) {
	for range 5 {
		pool, log := openOne(t, puppet(core))
		assert.Equal(t, 2, testkit.Call[int](t, pool, "exit", replyID))
		log.Await(t, "stderr=last words")
	}
}
