package wproto_test

// This file freezes the Go API that the manual, the examples and the starter show. It fails by not
// compiling: a change that needs an edit here breaks users' programs, and needs an upgrade step.

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"log/slog"
	"net/http"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/conformance"
	"github.com/wproto/wproto/protocol"
	worker "github.com/wproto/wproto/sdk/go"
	"github.com/wproto/wproto/spawner"
	"github.com/wproto/wproto/spawner/cluster"
	"github.com/wproto/wproto/spawner/detached"
	"github.com/wproto/wproto/spawner/metrics"
)

// assignable compiles if each value can be used as a T.
func assignable[T any](...T) {}

// fieldsOfType compiles if each field's type is exactly T.
func fieldsOfType[T any](...*T) {}

// Calls.
func _(indexed wproto.Indexed[string], retry wproto.RetryPolicy) {
	type (
		ctx    = context.Context
		runner = wproto.Runner
		option = wproto.Option
	)
	assignable[func(ctx, runner, string, any, ...option) (int, error)](wproto.Call[int])
	assignable[func(ctx, runner, string, any, ...option) (*wproto.Job, error)](wproto.Submit)
	assignable[func(ctx, runner, string, any, ...option) iter.Seq2[int, error]](wproto.Stream[int])
	assignable[func(ctx, runner, string, iter.Seq[string], ...option) iter.Seq2[int, error]](wproto.Map[int, string])
	assignable[func(ctx, runner, string, iter.Seq[string], ...option) iter.Seq2[wproto.Indexed[int], error]](wproto.MapUnordered[int, string])
	assignable[func(ctx, *wproto.Job) (int, error)](wproto.Result[int])
	assignable[func(ctx, ...*wproto.Job) error](wproto.WaitAll)
	assignable[func(string, any, ...option) (wproto.Request, error)](wproto.NewRequest)
	assignable[func(runner, wproto.RetryPolicy) runner](wproto.Retry)
	fieldsOfType[int](&indexed.Index, &retry.Attempts)
	fieldsOfType[string](&indexed.Result)
	fieldsOfType[time.Duration](&retry.Backoff)
}

// Runners. Assignment both ways keeps the interface from gaining a method, too.
func _(r wproto.Runner, own interface {
	Submit(context.Context, wproto.Request) (*wproto.Job, error)
}) {
	assignable[wproto.Runner](own, (*spawner.Pool)(nil), (*cluster.Queue)(nil), (*worker.Worker)(nil))
	assignable[func(context.Context, wproto.Request) (*wproto.Job, error)](r.Submit)
}

// Options.
func _() {
	assignable[func() wproto.Option](wproto.CaptureOutput, wproto.NoWait)
	assignable[func(string) wproto.Option](wproto.AppendOutput, wproto.OnPool, wproto.WithID, wproto.WithTraceparent)
	assignable[func(time.Duration) wproto.Option](wproto.WithTimeout, wproto.WithQueueTimeout)
	assignable[func(func(wproto.Record)) wproto.Option](wproto.OnLog)
	assignable[func(func(wproto.Progress)) wproto.Option](wproto.OnProgress)
	assignable[func(string, string) wproto.Option](wproto.WithLabels)
	assignable[func(io.Writer, io.Writer) wproto.Option](wproto.WithOutput)
	assignable[func(io.Reader) wproto.Option](wproto.WithStdin)
	assignable[func(<-chan wproto.Size) wproto.Option](wproto.WithResize)
	assignable[func(int) wproto.Option](wproto.WithWindow)
}

// Requests and commands.
func _(req wproto.Request, command wproto.Command, size wproto.Size) {
	const _ string = wproto.RunCommand
	fieldsOfType[string](&req.ID, &req.Pool, &req.OutputFile)
	fieldsOfType[bool](&req.Watch, &req.Stream, &req.Logs)
	fieldsOfType[int](&req.OutputLimit)
	fieldsOfType[wproto.OutputMode](&req.Output)
	fieldsOfType[*wproto.Input](&req.Input)
	fieldsOfType[[]string](&command.Args)
	fieldsOfType[[]byte](&command.Stdin)
	fieldsOfType[*wproto.Size](&command.Terminal)
	fieldsOfType[uint16](&size.Rows, &size.Cols)
}

// Jobs.
func _(job *wproto.Job, outcome wproto.Outcome) {
	assignable[func()](job.Cancel)
	assignable[func() string](job.ID)
	assignable[func() error](job.Pause, job.Resume)
	assignable[func(syscall.Signal) error](job.Signal)
	assignable[func() wproto.Status](job.Status, outcome.Status)
	assignable[func() <-chan struct{}](job.Stopped)
	assignable[func() ([]byte, []byte)](job.Output)
	assignable[func(context.Context) (wproto.Outcome, error)](job.Wait)
}

// Errors.
func _(e *wproto.Error) {
	assignable[error](e, wproto.ErrFailed, wproto.ErrCrashed, wproto.ErrTimeout, wproto.ErrCancelled, wproto.ErrRejected,
		wproto.ErrMethodNotFound, wproto.ErrInvalidParams, wproto.ErrTooLarge, wproto.ErrQueueFull, wproto.ErrClosed, wproto.ErrNoWorker)
	assignable[func() wproto.Status](e.Status)
	fieldsOfType[int](&e.Code, &e.Line, &e.PID)
	fieldsOfType[string](&e.Message, &e.Type, &e.File, &e.Trace, &e.Param, &e.Signal, &e.Stderr)
	fieldsOfType[bool](&e.Permanent, &e.NotStarted)
	fieldsOfType[*int](&e.ExitCode)
	fieldsOfType[*wproto.Error](&e.Cause)
	fieldsOfType[wproto.Payload](&e.Details)
}

// Values. The examples print a payload, and the manual passes one on.
func _(payload wproto.Payload, progress wproto.Progress, record wproto.Record) {
	assignable[fmt.Stringer](payload)
	assignable[json.Marshaler](payload)
	assignable[json.Unmarshaler](&payload)
	assignable[func(any) error](payload.Decode)
	fieldsOfType[float64](&progress.Done, &progress.Total)
	fieldsOfType[string](&progress.Message, &record.Level, &record.Message)
	fieldsOfType[wproto.Payload](&record.Fields)
}

// Package spawner, and the limits that it takes from package protocol.
func _(pool *spawner.Pool, cfg spawner.Config) {
	assignable[func(context.Context, spawner.Config) (*spawner.Pool, error)](spawner.NewPool)
	assignable[func() error](pool.Close)
	assignable[func()](pool.Drain)
	assignable[func(context.Context) error](pool.Shutdown)
	assignable[func(context.Context, spawner.Config) error](pool.Reload)
	assignable[func(int) error](pool.Resize)
	assignable[func() spawner.Stats](pool.Stats)

	fieldsOfType[string](&cfg.Name, &cfg.Dir)
	fieldsOfType[[]string](&cfg.Command, &cfg.Env)
	fieldsOfType[any](&cfg.Args)
	fieldsOfType[int](&cfg.Workers, &cfg.MinWorkers, &cfg.Queue, &cfg.MaxWaiting, &cfg.MaxDepth)
	fieldsOfType[time.Duration](&cfg.Timeout, &cfg.QueueTimeout, &cfg.StartTimeout, &cfg.Grace, &cfg.IdleTimeout)
	fieldsOfType[bool](&cfg.AllowCommands)
	fieldsOfType[map[string]wproto.Runner](&cfg.Pools)
	fieldsOfType[func(spawner.Event)](&cfg.OnEvent)
	fieldsOfType[hclog.Logger](&cfg.Logger)
	fieldsOfType[spawner.Recycle](&cfg.Recycle)
	fieldsOfType[int](&cfg.Recycle.Jobs)
	fieldsOfType[int64](&cfg.Recycle.Memory)
	fieldsOfType[protocol.Limits](&cfg.Limits)
	fieldsOfType[int](&cfg.Limits.Line, &cfg.Limits.Depth, &cfg.Limits.Blob)
}

// Package detached.
func _(store *detached.Store, spec detached.Spec, job detached.Job) {
	assignable[func(string) (*detached.Store, error)](detached.Open)
	assignable[func(context.Context, detached.Spec) (detached.Job, error)](store.Start)
	assignable[func(context.Context, string) (detached.Job, error)](store.Wait)
	assignable[func(context.Context, string) error](store.Cancel)
	assignable[func(context.Context, string, syscall.Signal) error](store.Signal)
	assignable[func(string) (detached.Job, error)](store.Get)
	assignable[func() ([]detached.Job, error)](store.List, store.ListBrief)
	assignable[func(time.Duration) error](store.Prune)
	fieldsOfType[wproto.Request](&spec.Request)
	fieldsOfType[spawner.Config](&spec.Config)
	fieldsOfType[string](&job.ID, &job.Log, &job.Program, &job.Unsaved)
	fieldsOfType[wproto.Status](&job.Status)
}

// Package cluster.
func _(queue *cluster.Queue, cfg cluster.Config) {
	assignable[func(context.Context, *nats.Conn, cluster.Config) (*cluster.Queue, error)](cluster.Open)
	assignable[func(context.Context, string) (*wproto.Job, error)](queue.Attach)
	assignable[func(context.Context, *spawner.Pool) error](queue.Consume)
	assignable[func() error](queue.Close, queue.Health)
	assignable[func()](queue.Withdraw)
	fieldsOfType[string](&cfg.Queue)
}

// Package metrics.
func _(pool *spawner.Pool) {
	assignable[metrics.Source](pool)
	assignable[func(string, metrics.Source) http.Handler](metrics.Handler)
	assignable[func(string, metrics.Source) prometheus.Collector](metrics.NewCollector)
}

// Package worker.
func _(w *worker.Worker, e *worker.Error, job worker.Job) {
	assignable[func() *worker.Worker](worker.New)
	assignable[func(*worker.Worker, string, func(context.Context, string) (int, error), ...worker.Option)](worker.Handle[string, int])
	assignable[func(*worker.Worker, string, func(context.Context, string, func(int) error) error, ...worker.Option)](worker.HandleStream[string, int])
	assignable[func(string) worker.Option](worker.Doc)
	assignable[func(context.Context) wproto.Runner](worker.Host)
	assignable[func(context.Context) worker.Job](worker.JobFrom)
	assignable[func(context.Context) *slog.Logger](worker.Logger)
	assignable[func() slog.Handler](worker.LogHandler)
	assignable[func(context.Context, float64, float64, string)](worker.Progress)
	assignable[func()](w.Main)
	assignable[func(context.Context) error](w.Shutdown)
	assignable[error](e)

	fieldsOfType[int](&w.Concurrency, &e.Code, &job.Attempt)
	fieldsOfType[func(wproto.Payload) error](&w.OnStart)
	fieldsOfType[func() error](&w.OnShutdown)
	fieldsOfType[func(context.Context) error](&w.BeforeJob, &w.AfterJob)
	fieldsOfType[error](&e.Err)
	fieldsOfType[any](&e.Details)
	fieldsOfType[bool](&e.Permanent)
	fieldsOfType[string](&job.Name, &job.Tag, &job.Traceparent)
}

// Package conformance.
func _(opts conformance.Options, policy conformance.Policy, report *conformance.Report, result conformance.Result, judgement *conformance.Judgement) {
	assignable[func(context.Context, conformance.Options) (*conformance.Report, error)](conformance.Run)
	assignable[func(*testing.T, conformance.Options, conformance.Level) *conformance.Report](conformance.Test)
	assignable[func(io.Reader) ([]string, error)](conformance.ReadKnownFailures)
	assignable[conformance.Level](conformance.Plain, conformance.Core, conformance.Full)
	assignable[func(conformance.Policy) *conformance.Judgement](report.Judge)
	assignable[func() bool](judgement.Passed)
	assignable[func() []string](judgement.Problems)
	fieldsOfType[[]string](&opts.Command, &policy.KnownFailures)
	fieldsOfType[*regexp.Regexp](&opts.Run)
	fieldsOfType[[]conformance.Result](&report.Results)
	fieldsOfType[string](&result.Case.Name)
	fieldsOfType[conformance.Verdict](&result.Verdict)
}
