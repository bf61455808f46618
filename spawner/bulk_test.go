package spawner_test

import (
	"bytes"
	"os"
	"strconv"
	"testing"

	"github.com/hashicorp/go-hclog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/frame"
	"github.com/wproto/wproto/internal/proc"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/spawner"
)

func TestBlobsOfEverySizeKeepTheirOrderWithOrWithoutTheSocket(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		command []string
		bulk    bool
	}{
		"php":       {testkit.PHP(t), true},
		"isolate":   {append(testkit.PHP(t), "isolate"), true},
		"fibers":    {append(testkit.PHP(t), "fibers"), true},
		"go":        {testkit.Go(t, 4), true},
		"python":    {testkit.Python(t), true},
		"node":      {testkit.Node(t), true},
		"php-other": {testkit.Shell(`exec "$@" 6</dev/zero`, testkit.PHP(t)...), false},
		"go-other":  {testkit.Shell(`exec "$@" 6</dev/zero`, testkit.Go(t, 1)...), false},
	} {
		t.Run(name, func(t *testing.T) {
			pool, log := open(t, spawner.Config{Command: c.command, Workers: 1, Logger: testkit.NewLog(hclog.Trace)})
			var crumbs [][]byte
			for i := range 300 {
				crumbs = append(crumbs, binary(200+i))
			}
			sent := [][][]byte{
				{binary(frame.BulkSize - 1)}, {binary(frame.BulkSize)}, {{'\n'}}, {binary(5 << 20)}, crumbs,
				{{}, binary(7), binary(700_000), {}, binary(9), binary(40_000)}, {{1}},
			}
			var jobs []*wproto.Job
			for _, parts := range sent {
				jobs = append(jobs, testkit.Submit(t, pool, "blobs", parts), testkit.Submit(t, pool, "delegate", "blobs", []any{parts}))
			}
			for i, job := range jobs {
				got := testkit.Result[struct{ Parts [][]byte }](t, job).Parts
				require.Len(t, got, len(sent[i/2]))
				for k, part := range got {
					require.True(t, bytes.Equal(sent[i/2][k], part), "job %d, part %d", i, k)
				}
			}
			require.NoError(t, pool.Close())
			welcome := log.Find(`"id":1,"result":{"protocol"`)
			require.NotEmpty(t, welcome)
			assert.Equal(t, c.bulk, bytes.Contains([]byte(welcome[0]), []byte(`"bulk"`)))
		})
	}
}

// BLOB-5
func TestADeathCutsOffOnlyABulkBlobThatIsNotWhole(t *testing.T) {
	t.Parallel()
	const size = 500_000
	for _, written := range []int{0, size - 1, size} {
		pool, _ := openOne(t, []string{"php", "testdata/bulk.php", strconv.Itoa(written)})
		if job := testkit.Submit(t, pool, "any"); written < size {
			_ = testkit.Failure(t, job, wproto.Crashed)
		} else {
			assert.True(t, bytes.Equal(bytes.Repeat([]byte("x"), size), testkit.Result[[]byte](t, job)))
		}
	}
}

func TestPHPGetsHugePagesUnlessTheUserChooses(t *testing.T) {
	const name = "USE_ZEND_ALLOC_HUGE_PAGES"
	setting := func(env ...string) any {
		pool, _ := open(t, spawner.Config{Command: app(), Workers: 1, Env: env})
		return testkit.Call[[]any](t, pool, "place", name)[1]
	}
	t.Setenv(name, "0")
	assert.Equal(t, "0", setting())
	require.NoError(t, os.Unsetenv(name))
	assert.Equal(t, "0", setting(name+"=0"))
	assert.Equal(t, proc.OnlyTransparentHugePages(), setting() == "1")
}

func TestAWorkerInAnotherLanguageGetsNoSettingOfPHPs(t *testing.T) {
	t.Setenv("USE_ZEND_ALLOC_HUGE_PAGES", "")
	require.NoError(t, os.Unsetenv("USE_ZEND_ALLOC_HUGE_PAGES"))
	pool, _ := openOne(t, testkit.Shell(`test -z "$USE_ZEND_ALLOC_HUGE_PAGES" && exec "$@"`, testkit.Go(t, 1)...))
	assert.Equal(t, "1", echo(t, pool, "1"))
}
