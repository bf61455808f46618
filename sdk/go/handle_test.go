package worker_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/wproto/wproto"
	"github.com/wproto/wproto/internal/testkit"
	"github.com/wproto/wproto/protocol"
	worker "github.com/wproto/wproto/sdk/go"
)

type none struct{}

type Page struct{ Size int }

type order struct {
	ID    int      `json:"id" wproto:"required"`
	Lines []string `json:"lines"`
	Page
	Secret string `json:"-"`
}

func identity[P any](_ context.Context, p P) (P, error) { return p, nil }

func call[T any](t *testing.T, w *worker.Worker, method, params string) (T, error) {
	return wproto.Call[T](testkit.Context(t), w, method, json.RawMessage(params))
}

func TestParamsBindByNameOrPosition(t *testing.T) {
	w := worker.New()
	worker.Handle(w, "value", identity[order])
	worker.Handle(w, "pointer", identity[*order])
	worker.Handle(w, "slice", identity[[]int])
	for _, method := range []string{"value", "pointer"} {
		for _, params := range []string{`{"ID":7,"lines":["a"],"size":2}`, `[7.0,["a"],2]`} {
			got, err := call[order](t, w, method, params)
			require.NoError(t, err)
			assert.Equal(t, order{ID: 7, Lines: []string{"a"}, Page: Page{2}}, got)
		}
	}
	assert.Equal(t, []int{1, 2}, testkit.Call[[]int](t, w, "slice", 1, 2))
}

func TestParamsThatDoNotFitNameTheParameter(t *testing.T) {
	w := worker.New()
	worker.Handle(w, "m", func(context.Context, order) (any, error) { return nil, errors.New("it ran") })
	for params, want := range map[string]struct{ param, message string }{
		`null`:                   {"id", `"id": missing`},
		`{"lines":[]}`:           {"id", `"id": missing`},
		`["seven"]`:              {"id", `"id": expected int, got a string`},
		`[1.5]`:                  {"id", `"id": expected int, got 1.5`},
		`[9223372036854775808]`:  {"id", `"id": expected int`},
		`{"id":1,"lines":[0]}`:   {"lines", `"lines.0": expected string`},
		`{"id":1,"secret":"no"}`: {"secret", `"secret": unknown name`},
		`[1,[],2,3]`:             {"", "got 4 arguments, but the method takes 3"},
	} {
		_, err := call[any](t, w, "m", params)
		var e *wproto.Error
		require.ErrorAs(t, err, &e)
		assert.ErrorIs(t, e, wproto.ErrInvalidParams, params)
		assert.Equal(t, want.param, e.Param)
		assert.Contains(t, e.Message, want.message)
	}
}

type line struct {
	SKU  string  `json:"sku" wproto:"required"`
	Note *string `wproto:"required"`
	Sub  []line
}

type basket struct {
	sync.Mutex
	First  line
	Last   *line
	Lines  []line
	Pair   [2]*line
	ByName map[string][]line
	Data   []byte
	Free   any
}

func TestNestedStructsAreHeldToTheirNamesAndTags(t *testing.T) {
	w := worker.New()
	worker.Handle(w, "basket", func(context.Context, *basket) (any, error) { return nil, nil })
	worker.Handle(w, "lines", identity[[]line])
	worker.Handle(w, "named", identity[map[string]line])
	worker.Handle(w, "pair", identity[[2]int])
	for _, c := range [][3]string{
		{"basket", `{"first":null,"last":null,"lines":[OK],"pair":[null,OK],"byName":{"a":[OK]},"free":{"any":{}}}`, ""},
		{"basket", `{"first":{"note":"n"}}`, `"first.sku": missing`},
		{"basket", `{"first":{"sku":null,"note":"n"}}`, `"first.sku": missing`},
		{"basket", `{"last":{"SKU":"a"}}`, `"last.Note": missing`},
		{"basket", `{"last":[]}`, `"last.sku": missing`},
		{"basket", `{"lines":[OK,null]}`, `"lines.1.sku": missing`},
		{"basket", `{"pair":[OK,{}]}`, `"pair.1.sku": missing`},
		{"basket", `{"byName":{"a":[{"sku":"a","note":null,"sub":[{}]}]}}`, `"byName.a.0.sub.0.sku": missing`},
		{"basket", `[OK,{"skew":"a"}]`, `"Last.skew": unknown name`},
		{"basket", `{"byName":{"a":[OK,{"x":1}]}}`, `"byName.a.1.x": unknown name`},
		{"lines", `[OK,{}]`, `"1.sku": missing`},
		{"lines", `[{"x":1}]`, `"0.x": unknown name`},
		{"named", `{"a":{"x":1}}`, `"a.x": unknown name`},
		{"pair", `[1,2,3]`, "got 3 arguments, but the method takes 2"},
	} {
		_, err := call[any](t, w, c[0], strings.ReplaceAll(c[1], "OK", `{"sku":"a","note":null}`))
		if c[2] == "" {
			assert.NoError(t, err)
			continue
		}
		assert.ErrorIs(t, err, wproto.ErrInvalidParams, c[1])
		assert.ErrorContains(t, err, c[2])
	}
}

type Ping struct {
	*Pong
	A int
}

type Pong struct {
	*Ping
	A, B int
}

func TestAShadowedFieldTakesNoPosition(t *testing.T) {
	w := worker.New()
	worker.Handle(w, "m", identity[Ping])
	assert.Equal(t, Ping{Pong: &Pong{B: 1}, A: 2}, testkit.Call[Ping](t, w, "m", 1, 2))
}

type selfDecoding struct {
	N int `wproto:"required"`
}

func (*selfDecoding) UnmarshalJSON([]byte) error { return nil }

func refusal[P any]() (message any) {
	defer func() { message = recover() }()
	worker.Handle(worker.New(), "m", identity[P])
	return nil
}

func TestHandleRefusesATagThatWouldHaveNoEffect(t *testing.T) {
	type misspelt struct {
		N int `wproto:"requierd"`
	}
	assert.Contains(t, refusal[misspelt](), "field N of worker_test.misspelt has the tag `wproto:\"requierd\"`")
	assert.Contains(t, refusal[struct{ Deep map[string][]*misspelt }](), "requierd")
	assert.Contains(t, refusal[struct{ misspelt }](), "requierd")
	assert.Contains(t, refusal[struct {
		N int `json:"n" Wproto:"required"`
	}](), "the only wproto tag")
	assert.Contains(t, refusal[struct {
		N int `json:"-" wproto:"required"`
	}](), "no name in JSON")
	assert.Contains(t, refusal[struct {
		Page `wproto:"required"`
	}](), "no name in JSON")
	assert.Contains(t, refusal[[]selfDecoding](), "its own unmarshal method")
	assert.Nil(t, refusal[struct {
		N int `json:"wproto"`
	}]())
}

func TestHandleRefusesANameThatIsTaken(t *testing.T) {
	w := worker.New()
	worker.Handle(w, "m", identity[none])
	assert.Panics(t, func() { worker.Handle(w, "m", identity[none]) })
	assert.Panics(t, func() { worker.Handle(w, "rpc.m", identity[none]) })
}

func failWith(t *testing.T, fn func() error) *wproto.Error {
	t.Helper()
	w := worker.New()
	worker.Handle(w, "m", func(context.Context, none) (any, error) { return nil, fn() })
	return testkit.Failure(t, testkit.Submit(t, w, "m"), wproto.Failed)
}

func TestAHandlersErrorIsAlwaysAFailure(t *testing.T) {
	for _, c := range []struct {
		err  error
		code int
	}{
		{io.EOF, protocol.CodeHandler},
		{context.Canceled, protocol.CodeHandler},
		{&wproto.Error{Code: protocol.CodeCrashed, Message: "another job"}, protocol.CodeHandler},
		{fmt.Errorf("wrapped: %w", &worker.Error{Err: io.EOF, Code: 42}), 42},
		{&worker.Error{Err: io.EOF, Code: protocol.CodeInvalidParams}, protocol.CodeInvalidParams},
		{&worker.Error{Err: io.EOF, Code: protocol.CodeNotStarted}, protocol.CodeHandler},
	} {
		e := failWith(t, func() error { return c.err })
		assert.Equal(t, c.code, e.Code)
		assert.Equal(t, c.err.Error(), e.Message)
		assert.NotEmpty(t, e.Type)
	}
}

func TestAnErrorCarriesItsCausesAndDetails(t *testing.T) {
	e := failWith(t, func() error {
		return &worker.Error{Err: &os.PathError{Op: "open", Path: "f", Err: io.EOF}, Details: []int{7}, Permanent: true}
	})
	assert.Equal(t, "*fs.PathError", e.Type)
	assert.Equal(t, "EOF", e.Cause.Message)
	assert.Equal(t, "[7]", e.Details.String())
	assert.True(t, e.Permanent)

	e = failWith(t, func() error { return &worker.Error{Err: io.EOF, Details: math.NaN()} })
	assert.Contains(t, e.Message, "EOF (its details have no JSON form")
}

func TestAPanicFailsTheJobWithItsStack(t *testing.T) {
	e := failWith(t, func() error { panic("boom") })
	assert.Equal(t, "panic: boom", e.Message)
	assert.Contains(t, e.Trace, "handle_test.go")
}

func TestANilPointerAsAnErrorFailsOnlyItsJob(t *testing.T) {
	for _, err := range []error{(*worker.Error)(nil), (*wproto.Error)(nil), (*os.PathError)(nil)} {
		assert.Equal(t, protocol.CodeHandler, failWith(t, func() error { return err }).Code)
	}
}

func TestHooksSurroundEachJob(t *testing.T) {
	var events []string
	note := func(ctx context.Context, event string) { events = append(events, event+" "+worker.JobFrom(ctx).Method) }
	w := &worker.Worker{
		OnStart: func(wproto.Payload) error { note(t.Context(), "start"); return nil },
		BeforeJob: func(ctx context.Context) error {
			note(ctx, "before")
			if worker.JobFrom(ctx).Method == "barred" {
				return errors.New("no entry")
			}
			return nil
		},
		AfterJob: func(ctx context.Context) error { note(ctx, "after"); return nil },
	}
	for _, name := range []string{"panics", "barred"} {
		worker.Handle(w, name, func(ctx context.Context, _ none) (any, error) { note(ctx, "run"); panic("boom") })
	}
	for _, c := range [][2]string{{"panics", "boom"}, {"barred", "no entry"}, {"absent", "method not found"}} {
		assert.Contains(t, testkit.Failure(t, testkit.Submit(t, w, c[0]), wproto.Failed).Message, c[1])
	}
	assert.Equal(t, []string{"start ", "before panics", "run panics", "after panics", "before barred", "after barred"}, events)
}

func TestAFailedStartRejectsEveryJob(t *testing.T) {
	w := &worker.Worker{OnStart: func(wproto.Payload) error { panic("no database") }}
	for range 2 {
		_, err := call[any](t, w, "m", "[]")
		assert.ErrorIs(t, err, wproto.ErrRejected)
		assert.ErrorContains(t, err, "no database")
	}
}

func wait(ctx context.Context, _ none) (any, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAHandlerThatObeysItsContextIsCancelledOrTimedOut(t *testing.T) {
	w := worker.New()
	worker.Handle(w, "wait", wait)
	job := testkit.Submit(t, w, "wait")
	job.Cancel()
	_ = testkit.Failure(t, job, wproto.Cancelled)

	job, err := w.Submit(t.Context(), wproto.Request{Method: "wait", Timeout: time.Millisecond})
	require.NoError(t, err)
	_ = testkit.Failure(t, job, wproto.TimedOut)
}
