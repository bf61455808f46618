package worker

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"strings"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/wire"
	"github.com/wproto/wproto/protocol"
)

// Logger returns a logger whose records reach the host's log with the id of ctx's job. Outside a job they go to stderr.
func Logger(ctx context.Context) *slog.Logger { return slog.New(&logHandler{job: ctx}) }

// LogHandler returns a handler for a logger that outlives jobs. A record belongs to the job of the context that it is
// logged with, as by slog.InfoContext. Any other record goes to stderr.
func LogHandler() slog.Handler { return &logHandler{} }

type logHandler struct {
	job    context.Context // or nil, for each record's own
	fields map[string]any
	group  string // a prefix for keys
}

var levels = map[string]slog.Level{"trace": slog.LevelDebug - 4, "debug": slog.LevelDebug, "warn": slog.LevelWarn, "error": slog.LevelError}

// jobOf returns the context that says which job a record belongs to.
func (h *logHandler) jobOf(ctx context.Context) context.Context {
	if h.job != nil {
		return h.job
	}
	return ctx
}

func (h *logHandler) Enabled(ctx context.Context, level slog.Level) bool {
	if _, to := from(h.jobOf(ctx)); to != nil {
		return level >= levels[to.LogLevel()]
	}
	return level >= slog.LevelInfo
}

func (h *logHandler) Handle(ctx context.Context, r slog.Record) error {
	fields := h.copyFields()
	for attr := range r.Attrs {
		addField(fields, h.group, attr)
	}
	record := &wproto.Record{Level: "trace", Message: mend(r.Message)}
	for _, name := range []string{"debug", "info", "warn", "error"} {
		if r.Level >= levels[name] {
			record.Level = name
		}
	}
	ctx = h.jobOf(ctx)
	for name, value := range fields {
		if _, err := encodeAside(ctx, []any{value}); err != nil { // as deep as it will be among the fields
			fields[name] = "(" + err.Error() + ")"
		}
	}
	record.Fields, _ = protocol.Encode(fields) // each has been encoded already
	_, to := from(ctx)
	if to != nil && to.Push(wproto.Update{Kind: wproto.LogUpdate, Record: record}) == nil {
		return nil
	}
	_, err := fmt.Fprintf(os.Stderr, "%s: %q %s\n", record.Level, record.Message, record.Fields)
	return err
}

func (h *logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	with := &logHandler{job: h.job, fields: h.copyFields(), group: h.group}
	for _, attr := range attrs {
		addField(with.fields, h.group, attr)
	}
	return with
}

func (h *logHandler) WithGroup(name string) slog.Handler {
	return &logHandler{job: h.job, fields: h.fields, group: h.group + name + "."}
}

func (h *logHandler) copyFields() map[string]any {
	fields := map[string]any{}
	maps.Copy(fields, h.fields)
	return fields
}

// addField flattens groups, and gives a value with no JSON form as text.
func addField(fields map[string]any, group string, attr slog.Attr) {
	value := attr.Value.Resolve()
	if value.Kind() == slog.KindGroup {
		if attr.Key != "" {
			group += attr.Key + "."
		}
		for _, member := range value.Group() {
			addField(fields, group, member)
		}
		return
	}
	if attr.Key == "" {
		return
	}
	_, isError := value.Any().(error)
	if payload, err := protocol.Encode(value.Any()); err == nil && !isError && value.Kind() != slog.KindDuration {
		fields[mend(group+attr.Key)] = wire.Inline(payload)
	} else {
		fields[mend(group+attr.Key)] = mend(value.String())
	}
}

func mend(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
