package conformance_test

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/wproto/wproto/conformance"
	"github.com/wproto/wproto/internal/testkit"
)

// catch is how a fault shows: in which cases, and whether only by their time limit.
type catch struct {
	cases []string
	hang  bool
}

func fails(cases ...string) catch { return catch{cases, false} }
func hangs(cases ...string) catch { return catch{cases, true} }

// catches has a row for each switch of workers/faulty.
var catches = map[string]catch{
	"BLOB-1/ignores-refs":                 fails("blobs/round-trip"),
	"BLOB-1/nested-ref":                   fails("nested/blobs"),
	"BLOB-1/sends-base64":                 fails("blobs/item"),
	"BLOB-1/short-ref":                    fails("blobs/several"),
	"BLOB-2/does-not-decode":              fails("blobs/base64"),
	"BLOB-2/sends-blobs":                  fails("blobs/base64"),
	"BLOB-3/hoards-blobs":                 fails("blobs/over-limit"),
	"BLOB-3/leaves-blobs":                 fails("blobs/refused", "bulk/refused"),
	"BLOB-3/no-limit":                     fails("blobs/over-limit"),
	"BLOB-4/runs-cut-short":               fails("blobs/cut-short", "bulk/cut-short"),
	"BLOB-6/constant-refs":                fails("blobs/fresh-refs"),
	"BLOB-6/counted-refs":                 fails("blobs/fresh-refs"),
	"BULK-1/ignores-inode":                fails("bulk/wrong-inode"),
	"BULK-1/without-blobs":                fails("bulk/conditions"),
	"BULK-1/without-pipes":                fails("bulk/conditions"),
	"BULK-2/blobs-first":                  hangs("bulk/round-trip"),
	"BULK-2/lists-and-lacks":              hangs("bulk/round-trip"),
	"BULK-2/off-by-one":                   hangs("bulk/threshold"),
	"BULK-2/only-for-jobs":                hangs("bulk/nested"),
	"BULK-2/only-reads":                   fails("bulk/round-trip"),
	"CAN-1/ignores-cancel":                hangs("cancel/running"),
	"CAN-1/wrong-code":                    fails("cancel/same-write"),
	"CAN-2/answers-stray-cancel":          fails("cancel/stale"),
	"CAN-2/cancels-another-job":           fails("cancel/stale"),
	"CAN-3/leaves-ticket":                 fails("tickets/cancelled"),
	"CAN-3/loses-cancel":                  hangs("cancel/waiting"),
	"ERR-1/dies":                          fails("errors/handler"),
	"ERR-1/no-type":                       fails("errors/handler"),
	"ERR-2/drops-own-code":                fails("errors/codes"),
	"ERR-2/passes-reserved-code":          fails("errors/codes"),
	"ERR-3/chokes-on-bytes":               fails("errors/bad-text"),
	"ERR-3/long-error":                    fails("errors/long-text"),
	"FRAME-1/cuts-long-lines":             fails("framing/one-line"),
	"FRAME-1/indents":                     hangs("framing/merged-writes"),
	"FRAME-1/latin-1":                     fails("framing/one-line"),
	"FRAME-1/no-lf":                       hangs("framing/merged-writes"),
	"FRAME-2/drops-rest-of-read":          fails("framing/merged-writes"),
	"FRAME-2/read-is-line":                fails("framing/split-writes"),
	"FRAME-2/refuses-cr":                  fails("framing/carriage-returns"),
	"FRAME-2/unicode-line-ends":           fails("framing/line-ends"),
	"FRAME-3/answers-blank":               fails("framing/blank-lines"),
	"INIT-1/loses-args":                   fails("handshake/args"),
	"INIT-1/never-answers":                hangs("handshake/args"),
	"INIT-1/refuses-newer":                fails("handshake/version"),
	"INIT-1/wrong-version":                fails("handshake/args"),
	"INIT-2/any-protocol":                 fails("handshake/no-version"),
	"INIT-2/wrong-status":                 fails("handshake/old-version"),
	"INIT-3/hides-failure":                fails("handshake/start-up-fails"),
	"INIT-3/wrong-status":                 fails("handshake/start-up-fails"),
	"INIT-4/refuses-unknown-capability":   fails("handshake/unknown"),
	"INIT-4/refuses-unknown-notification": fails("handshake/unknown"),
	"INIT-5/needs-handshake":              fails("handshake/none"),
	"INIT-6/second-handshake":             fails("handshake/late", "handshake/twice"),
	"INIT-7/all-at-once":                  fails("handshake/slots"),
	"INIT-7/newest-first":                 fails("handshake/slots"),
	"INIT-9/lists-unoffered":              fails("handshake/nothing-offered"),
	"ITEM-1/after-reply":                  fails("items/stream"),
	"ITEM-1/never-streams":                fails("items/stream"),
	"ITEM-2/blobs-are-free":               fails("items/blob-credit"),
	"ITEM-2/ignores-credit":               fails("items/blob-credit"),
	"ITEM-2/sends-at-zero":                fails("items/blob-credit"),
	"ITEM-3/deaf-while-waiting":           hangs("items/cancel-waiting"),
	"ITEM-3/drops-early-credit":           hangs("items/early-credit"),
	"ITEM-3/ignores-credit":               hangs("items/credit"),
	"ITEM-4/always-streams":               fails("items/list"),
	"ITEM-4/never-stops":                  hangs("items/endless-list"),
	"ITEM-5/counts-envelope":              fails("items/deep-item"),
	"ITEM-5/no-depth-limit":               fails("items/deep-item"),
	"ITEM-5/skips-bad-item":               fails("items/bad-item"),
	"ITEM-6/waits-for-ever":               hangs("items/end-of-input"),
	"ITEM-8/deaf-with-credit":             hangs("items/cancel-with-credit"),
	"ITEM-9/keeps-buffer":                 fails("items/reused-buffer", "items/reused-base64"),
	"JOB-1/answers-twice":                 fails("cancel/race"),
	"JOB-1/never-answers":                 hangs("basics/first-reply"),
	"JOB-1/no-version":                    fails("basics/first-reply"),
	"JOB-1/omits-null-result":             fails("jobs/params"),
	"JOB-1/result-and-error":              fails("jobs/unknown-method"),
	"JOB-2/32-bit-id":                     fails("jobs/counted-ids"),
	"JOB-2/float-id":                      fails("jobs/large-ids"),
	"JOB-2/null-is-notification":          hangs("jobs/null-id"),
	"JOB-2/string-id":                     fails("jobs/ids"),
	"JOB-3/answers-failed-notification":   fails("jobs/notifications"),
	"JOB-3/answers-notification":          fails("jobs/notifications"),
	"JOB-4/wrong-code":                    fails("jobs/unknown-method"),
	"JOB-5/exits":                         fails("jobs/not-json"),
	"JOB-5/repairs-text":                  fails("values/not-unicode"),
	"JOB-5/wrong-code":                    fails("jobs/not-json"),
	"JOB-6/any-version":                   fails("jobs/invalid-request"),
	"JOB-6/loses-id":                      fails("jobs/invalid-request"),
	"JOB-6/wrong-code":                    fails("jobs/invalid-request"),
	"JOB-7/answers-empty-array":           fails("jobs/empty-batch", "jobs/notification-batch"),
	"JOB-7/no-batches":                    fails("jobs/batch"),
	"JOB-8/drops-queue":                   fails("jobs/end-of-input"),
	"JOB-8/lingers":                       hangs("shutdown/running-job"),
	"JOB-8/wrong-status":                  fails("jobs/end-of-input"),
	"LIM-2/no-blob-limit":                 fails("blobs/large-result"),
	"LIM-2/no-depth-limit":                fails("limits/deep-result"),
	"LIM-2/no-line-limit":                 fails("limits/long-result"),
	"LIM-3/hoards-line":                   fails("limits/line-memory"),
	"LIM-3/no-limit":                      fails("limits/line-memory"),
	"LIM-3/off-by-one":                    fails("limits/long-line"),
	"LIM-4/no-limit":                      fails("limits/deep-request"),
	"LIM-4/off-by-one":                    fails("limits/deep-request"),
	"LIM-5/counts-envelope":               fails("limits/deep-details", "limits/deep-fields"),
	"LIM-5/fails-job":                     fails("limits/deep-details", "limits/deep-fields"),
	"LIM-5/no-depth-limit":                fails("limits/deep-details", "limits/deep-fields"),
	"META-1/ignores-meta":                 fails("values/context"),
	"NEST-1/no-parent":                    fails("nested/round-trip"),
	"NEST-1/one-id":                       fails("nested/several"),
	"NEST-1/restarts-ids":                 fails("nested/round-trip"),
	"NEST-2/asks-unoffered":               fails("nested/off"),
	"NEST-3/deaf-while-waiting":           hangs("nested/cancel-waiting"),
	"NEST-3/drops-jobs":                   hangs("nested/job-while-waiting"),
	"NEST-3/waits-for-ever":               hangs("nested/end-of-input"),
	"NEST-4/no-cause":                     fails("nested/error"),
	"NEST-4/passes-code":                  fails("nested/error"),
	"NEST-5/answers-stray-reply":          fails("nested/stray-reply"),
	"NEST-5/takes-any-reply":              fails("nested/stray-reply"),
	"NOTE-1/after-reply":                  fails("notes/log", "notes/progress"),
	"NOTE-2/sends-unasked":                fails("notes/log-off", "notes/progress-off"),
	"OUTP-1/ignores-inodes":               fails("output/wrong-inodes"),
	"OUTP-1/without-pipes":                fails("output/conditions"),
	"OUTP-2/never-flushes":                fails("output/exact"),
	"PIPE-1/assumes-descriptors":          fails("pipes/closed"),
	"PIPE-1/ignores-inodes":               fails("pipes/wrong-inodes"),
	"PIPE-2/stays-on-stdout":              hangs("pipes/move"),
	"PIPE-3/prints-to-wire":               fails("pipes/print-on-stdio"),
	"PIPE-4/keeps-stdout":                 fails("pipes/stdout-given-back"),
	"POOL-1/ignores-credit":               fails("pool/output-credit"),
	"POOL-2/accepts-any-job":              fails("pool/signal"),
	"POOL-2/sends-no-signal":              hangs("pool/signal"),
	"POOL-3/any-size":                     fails("pool/resize"),
	"POOL-4/ignores-env":                  fails("pool/command"),
	"POOL-4/ignores-status":               fails("pool/command"),
	"PROC-1/child-answers":                fails("untidy/fork"),
	"PROC-1/child-runs-hooks":             fails("untidy/fork"),
	"PROC-2/leaks-socket":                 fails("untidy/inherited"),
	"PROC-2/leaks-wire":                   fails("untidy/inherited"),
	"PROC-3/completes":                    fails("untidy/quit"),
	"PROC-3/hangs":                        hangs("untidy/quit"),
	"PROC-3/says-not-started":             fails("untidy/quit"),
	"PROC-4/stays":                        fails("untidy/chdir"),
	"PROC-5/prints-nowhere":               fails("untidy/closed-stdio", "untidy/closed-streams"),
	"PROC-5/stays-closed":                 fails("untidy/closed-stdio", "untidy/closed-streams"),
	"PROC-6/dies":                         fails("untidy/left-while-busy", "untidy/left-while-idle"),
	"PROC-6/fails-next-job":               fails("untidy/left-while-busy", "untidy/left-while-idle"),
	"START-1/after-reply":                 fails("started/pid"),
	"START-1/announces-all":               fails("started/pid", "pool/pid"),
	"START-1/announces-unasked":           fails("started/off"),
	"START-1/lists-and-lacks":             fails("started/pid", "pool/pid"),
	"START-1/own-pid":                     fails("started/pid"),
	"START-2/dies-too":                    fails("started/killed"),
	"START-2/wrong-code":                  fails("started/killed"),
	"STOP-1/ignores-sigterm":              hangs("signals/term-idle"),
	"STOP-1/lets-job-run":                 hangs("signals/term-busy"),
	"STOP-1/starts-more-jobs":             fails("signals/term-busy"),
	"STOP-3/interrupt-is-eof":             fails("signals/idle"),
	"STOP-3/timeout-is-eof":               fails("signals/idle-sockets"),
	"STOP-4/does-not-say":                 fails("shutdown/retire"),
	"STOP-4/goes-on":                      fails("shutdown/retire"),
	"STOP-6/does-not-say":                 fails("untidy/left-while-idle"),
	"STOP-6/exits-with-ticket":            fails("untidy/left-while-idle"),
	"STORE-1/after-reply":                 fails("stored/notice"),
	"STORE-1/never-says":                  fails("stored/notice"),
	"STORE-1/says-unasked":                fails("stored/off"),
	"TKT-2/reads-ahead":                   fails("tickets/waiting"),
	"TKT-2/takes-lower-ticket":            fails("tickets/lower"),
	"TKT-2/takes-no-ticket":               fails("tickets/lower"),
	"TKT-2/ticket-after-job":              fails("tickets/taken"),
	"TKT-3/runs-without-ticket":           fails("tickets/empty-pipe"),
	"TKT-4/ticket-before-reply":           fails("tickets/reply-first"),
	"TKT-5/ticket-for-all":                fails("tickets/exempt"),
	"TKT-5/ticket-for-control":            fails("tickets/exempt"),
	"TKT-6/takes-higher-ticket":           fails("tickets/higher"),
	"TKT-9/batch-takes-none":              fails("tickets/batch"),
	"VAL-1/accepts-anything":              fails("values/invalid-params"),
	"VAL-1/names-no-param":                fails("values/invalid-params"),
	"VAL-2/c-strings":                     fails("values/strings"),
	"VAL-2/doubles":                       fails("values/fractions", "values/integers"),
	"VAL-2/drops-proto-key":               fails("values/keys"),
	"VAL-2/false-is-null":                 fails("values/falsy"),
	"VAL-2/object-is-array":               fails("values/containers"),
	"VAL-3/drops-member":                  fails("values/buried"),
	"VAL-3/infinity-is-null":              fails("values/infinity", "values/overflow"),
	"VAL-3/nan-is-null":                   fails("values/unencodable"),
	"VAL-3/repairs-text":                  fails("values/unencodable"),
	"VAL-3/writes-infinity":               fails("values/infinity", "values/overflow"),
}

func TestSuiteIsProved(t *testing.T) {
	program, switches := testkit.Faulty(t)

	t.Run("no fault", func(t *testing.T) {
		for _, opts := range []conformance.Options{
			{Command: []string{program, "", "started", "stored"}},
			{Command: []string{program, "", "pool"}, Run: regexp.MustCompile("^(pool|output)/")},
			{Command: []string{program, "", "retires"}, Run: regexp.MustCompile("^untidy/")},
			{Command: []string{program, "", "exits"}, Run: regexp.MustCompile("^untidy/")},
		} {
			for _, result := range conformance.Test(t, opts, conformance.Full).Results {
				elsewhere := opts.Run == nil && slices.Contains(result.Case.Needs, "pool")
				assert.Equal(t, !elsewhere, result.Verdict == conformance.Passed, result.Case.Name)
			}
		}
	})

	t.Run("no level needs an optional test method", func(t *testing.T) {
		report := conformance.Test(t, conformance.Options{Command: []string{program, "", "minimal"}}, conformance.Full)
		assert.Equal(t, conformance.Full, report.Level)
		var reasons string
		for _, result := range report.Results {
			reasons += result.Reason + "\n"
		}
		for _, lacked := range []string{
			"fork", "inherited", "quit", "chdir", "close_streams", "leave", "reuse", "nest_item", "nest_log", "nest_error",
		} {
			assert.Contains(t, reasons, "lacks the test method "+lacked)
		}
	})

	t.Run("no level needs an optional kind", func(t *testing.T) {
		for _, manner := range []string{"refuses", "defaults", "returns-null"} {
			opts := conformance.Options{Command: []string{program, "", "minimal", manner}, Run: regexp.MustCompile("^values/(infinity|buried|unencodable)$")}
			report := conformance.Test(t, opts, conformance.Full)
			requireSkips(t, report, because("it lacks the kind", "values/infinity", "values/buried"))
		}
	})

	t.Run("the table is whole", func(t *testing.T) {
		assert.ElementsMatch(t, switches, slices.Collect(maps.Keys(catches)))
		used, broken := map[string]bool{}, map[string]bool{}
		for fault, c := range catches {
			clause, _, _ := strings.Cut(fault, "/")
			broken[clause] = true
			for _, name := range c.cases {
				used[name] = true
			}
		}
		for _, c := range conformance.Cases() {
			assert.True(t, used[c.Name], "the case %s catches no fault", c.Name)
			for _, clause := range c.Clauses {
				assert.True(t, broken[clause], "no switch breaks %s, which %s cites", clause, c.Name)
			}
		}
	})

	var group errgroup.Group // the subtests mostly wait, so more run at once than -parallel would allow
	group.SetLimit(6)
	for fault, c := range catches {
		for _, name := range c.cases {
			group.Go(func() error {
				t.Run(fault+" in "+name, func(t *testing.T) { requireCaught(t, []string{program, fault}, name, c.hang) })
				return nil
			})
		}
	}
	require.NoError(t, group.Wait())
}

func requireCaught(t *testing.T, command []string, name string, hang bool) {
	if group := path.Dir(name); slices.Contains([]string{"started", "pool", "stored"}, group) {
		command = append(command, group) // the worker lists these only on request
	}
	opts := conformance.Options{Command: command, Run: regexp.MustCompile("^" + regexp.QuoteMeta(name) + "$"), Timeout: 10 * time.Second}
	if hang {
		opts.Timeout = time.Second
	}
	report, err := conformance.Run(t.Context(), opts)
	require.NoError(t, err)
	require.Len(t, report.Results, 1, "there is no such case")
	result := report.Results[0]
	require.Equal(t, conformance.Failed, result.Verdict, strings.Join(result.Transcript, "\n"))
	assert.NotContains(t, result.Stderr, "goroutine ", "the worker failed by accident")
	if !hang {
		assert.Less(t, result.Elapsed, opts.Timeout, "only the time limit caught it")
	}
}
