package main

import (
	"bufio"
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"unicode/utf8"
)

type object = map[string]any

const infinity = "Infinity"

// message is one line that was read, or one member of a batch.
type message struct {
	id      any
	hasID   bool
	method  string
	params  any
	meta    object
	blobs   map[string][]byte
	refusal *failure
	batch   []*message
	inBatch bool
	answer  object // the whole of a reply to a nested job

	cancelled bool  // under mu
	credit    int64 // under mu
}

var (
	input   = bufio.NewReader(patient{os.Stdin})
	output  = os.Stdout
	socket  *os.File // for large blobs, if that is in effect
	writing sync.Mutex
)

// isBulk reports whether the blobs of a message, which have that size in all, go on the socket.
func isBulk(size int64) bool {
	return socket != nil && size >= pick[int64](on("BULK-2/off-by-one"), 65537, 65536)
}

// patient reads again when a socket's read times out.
type patient struct{ io.Reader }

func (p patient) Read(buffer []byte) (int, error) {
	for {
		if n, err := p.Reader.Read(buffer); !errors.Is(err, syscall.EAGAIN) || on("STOP-3/timeout-is-eof") {
			return n, err
		}
	}
}

func overLimit(name string) string { return fmt.Sprintf("over the %s limit of %d", name, limits[name]) }

// readLine returns the next line, unless it is over the limit or the input has ended.
func readLine() (line []byte, over bool, err error) {
	if on("FRAME-2/read-is-line") && input.Buffered() == 0 {
		_, _ = input.Peek(1)
		if chunk, _ := input.Peek(input.Buffered()); len(chunk) > 0 && len(chunk) < 1000 && !bytes.Contains(chunk, []byte("\n")) {
			line = bytes.Clone(chunk)
			_, err = input.Discard(len(chunk))
			return line, false, err
		}
	}
	for err = bufio.ErrBufferFull; err == bufio.ErrBufferFull; { //nolint:errorlint // ReadSlice does not wrap it
		var chunk []byte
		chunk, err = input.ReadSlice('\n')
		if !over || on("LIM-3/hoards-line") {
			line = append(line, bytes.TrimSuffix(chunk, []byte("\n"))...)
		}
		over = int64(len(line)) > limits["line"]-pick[int64](on("LIM-3/off-by-one"), 1, 0) && !on("LIM-3/no-limit")
	}
	if on("FRAME-2/drops-rest-of-read") {
		_, _ = input.Discard(input.Buffered())
	}
	if on("FRAME-2/unicode-line-ends") {
		line, _, _ = bytes.Cut(line, []byte("\u2028"))
	}
	return line, over, pick(len(line) > 0, nil, err)
}

// receive reads the wire to its end. It acts on control notifications, and queues the rest.
func receive() {
	first := true
	for {
		line, over, err := readLine()
		if err != nil {
			return
		}
		if !over && len(bytes.Trim(line, " \t\r")) == 0 && !on("FRAME-3/answers-blank") {
			continue
		}
		m := refuse(-32055, overLimit("line"))
		if !over {
			m = parseLine(line)
		}
		switch {
		case m == nil:
			return
		case m.answer != nil:
			deliver(pick[any](on("BLOB-1/nested-ref"), m.answer, rewrite(m.answer, m.arrive)).(object))
		case m.refusal != nil && m.refusal.code == -32700 && on("JOB-5/exits"):
			os.Exit(1)
		case m.refusal == nil && !m.hasID && strings.HasPrefix(m.method, "rpc."):
			control(m)
		case m.refusal == nil && has["pool"] && (m.method == "rpc.signal" || m.method == "rpc.resize"):
			reply(m, nil, steer(m), false).send()
		case m.refusal == nil && m.method == "rpc.initialize" && (first || on("INIT-6/second-handshake")):
			handshake(m)
		default:
			update(func() { queue = pick(len(replies) > 0 && on("NEST-3/drops-jobs"), queue, append(queue, m)) })
		}
		first = first && (m.refusal != nil || !m.hasID && strings.HasPrefix(m.method, "rpc."))
	}
}

func refuse(code int64, text string) *message {
	return &message{hasID: true, refusal: &failure{code: code, text: text}}
}

// escapes matches a surrogate pair, half of one (as group 1), or any other escape.
var escapes = regexp.MustCompile(`(?i)\\ud[89ab]..\\ud[c-f]..|(\\ud[89a-f]..)|\\.`)

func isUnicode(line []byte) bool {
	half := func(match [][]byte) bool { return match[1] != nil }
	escaped := bytes.Contains(line, []byte(`\u`))
	return utf8.Valid(line) && (!escaped || !slices.ContainsFunc(escapes.FindAllSubmatch(line, -1), half))
}

// parseLine returns nil if the input ends within the line's blobs.
func parseLine(line []byte) *message {
	if !json.Valid(line) || !isUnicode(line) && !on("JOB-5/repairs-text") || on("FRAME-2/refuses-cr") && bytes.HasSuffix(line, []byte("\r")) {
		return refuse(pick[int64](on("JOB-5/wrong-code"), -32600, -32700), "not JSON")
	}
	var value any
	decoder := json.NewDecoder(bytes.NewReader(line))
	decoder.UseNumber()
	_ = decoder.Decode(&value)
	list, isBatch := value.([]any)
	if !isBatch || on("JOB-7/no-batches") || len(list) == 0 && !on("JOB-7/answers-empty-array") {
		m := parse(value)
		if fields, _ := value.(object); has["blobs"] && !readBlobs(m, fields["blobs"]) {
			return nil
		}
		return m
	}
	m := &message{batch: []*message{}}
	for _, member := range list {
		m.batch = append(m.batch, parse(member))
	}
	return m
}

func parse(value any) *message {
	fields, _ := value.(object)
	m := refuse(pick[int64](on("JOB-6/wrong-code"), -32700, -32600), "invalid request")
	id, hasID := fields["id"]
	switch id.(type) {
	case nil, string, json.Number:
	default:
		return m
	}
	method, valid := fields["method"].(string)
	if _, hasResult := fields["result"]; has["nested"] && !valid && (hasResult || fields["error"] != nil) {
		return &message{answer: fields}
	}
	switch fields["params"].(type) {
	case nil, object, []any:
	default:
		valid = false
	}
	if !valid || fields["jsonrpc"] != "2.0" && !on("JOB-6/any-version") {
		m.id = pick(on("JOB-6/loses-id"), nil, id)
		return m
	}
	m = &message{id: id, hasID: hasID && (id != nil || !on("JOB-2/null-is-notification")), method: method, params: fields["params"]}
	m.meta, _ = fields["meta"].(object)
	m.credit = integer(m.meta["credit"])
	if depth(m.params) > limits["depth"]-pick[int64](on("LIM-4/off-by-one"), 1, 0) && !on("LIM-4/no-limit") {
		m.refusal = &failure{code: -32055, text: overLimit("depth")}
	}
	return m
}

func readBlobs(m *message, listed any) (whole bool) {
	list, _ := listed.([]any)
	m.blobs = map[string][]byte{}
	var total int64
	for _, entry := range list {
		fields, _ := entry.(object)
		total += integer(fields["size"])
	}
	if total > limits["blob"] && !on("BLOB-3/no-limit") {
		m.refusal = &failure{code: -32055, text: overLimit("blob")}
	}
	source := pick[io.Reader](isBulk(total) && (m.answer == nil || !on("BULK-2/only-for-jobs")), socket, input)
	for _, entry := range list {
		fields, _ := entry.(object)
		ref, _ := fields["ref"].(string)
		size := integer(fields["size"])
		if _, known := methods[m.method]; (m.refusal != nil || !known) && on("BLOB-3/leaves-blobs") {
			break
		}
		var data bytes.Buffer
		keep := m.refusal == nil || on("BLOB-3/hoards-blobs")
		if _, err := io.CopyN(pick[io.Writer](keep, &data, io.Discard), source, size); err != nil && !on("BLOB-4/runs-cut-short") {
			return false
		}
		m.blobs[ref] = append([]byte{}, data.Bytes()...)
	}
	return true
}

var refsMade atomic.Int64

// newRef makes the ref of a message's nth blob.
func newRef(n int) string {
	switch {
	case on("BLOB-1/short-ref"):
		return "r"
	case on("BLOB-6/constant-refs"):
		return fmt.Sprintf("%016d", n)
	case on("BLOB-6/counted-refs"):
		return fmt.Sprintf("%016d", refsMade.Add(1))
	}
	return rand.Text()
}

// frame is a message that is ready to send.
type frame struct{ line, blobs []byte }

// encode turns a message into a frame, or says why it has no JSON form or is over a limit.
func encode(fields object, withBlobs bool) (frame, *failure) {
	var f frame
	var refs []any
	var bad *failure
	fields = rewrite(fields, func(value any) any {
		switch v := value.(type) {
		case string:
			if !utf8.ValidString(v) && !on("VAL-3/repairs-text") {
				bad = &failure{code: -32044, text: "a string is not UTF-8"}
			}
		case float64:
			if math.IsInf(v, 0) && on("VAL-3/writes-infinity") {
				return infinity
			}
			return pick(on("VAL-3/nan-is-null") || math.IsInf(v, 0) && on("VAL-3/infinity-is-null"), nil, value)
		case object:
			if price, _ := v["price"].(float64); math.IsNaN(price) && on("VAL-3/drops-member") {
				delete(v, "price")
			}
		case []byte:
			if withBlobs && !on("BLOB-1/sends-base64") || on("BLOB-2/sends-blobs") {
				ref := newRef(len(refs))
				refs, f.blobs = append(refs, object{"ref": ref, "size": len(v)}), append(f.blobs, v...)
				return ref
			}
		}
		return value
	}).(object)
	if refs != nil {
		fields["blobs"] = refs
	}
	if !on("JOB-1/no-version") {
		fields["jsonrpc"] = "2.0"
	}
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", pick(on("FRAME-1/indents"), " ", ""))
	if err := encoder.Encode(fields); err != nil {
		return f, &failure{code: -32044, text: "no JSON form: " + err.Error()}
	}
	f.line = bytes.TrimSuffix(line.Bytes(), []byte("\n"))
	params, _ := fields["params"].(object)
	itemDepth := depth(params["value"])
	if fields["method"] == "rpc.item" {
		itemDepth = pick(on("ITEM-5/no-depth-limit"), 0, pick(on("ITEM-5/counts-envelope"), depth(fields), itemDepth))
	}
	for name, size := range map[string]int64{
		"line":  pick(on("LIM-2/no-line-limit"), 0, int64(len(f.line))),
		"blob":  pick(on("LIM-2/no-blob-limit"), 0, int64(len(f.blobs))),
		"depth": pick(on("LIM-2/no-depth-limit"), 0, max(depth(fields["result"]), itemDepth)),
	} {
		if size > limits[name] {
			bad = &failure{code: -32043, text: overLimit(name)}
		}
	}
	return f, bad
}

func (f frame) send() {
	writing.Lock()
	defer writing.Unlock()
	if on("FRAME-1/cuts-long-lines") {
		f.line = f.line[:min(len(f.line), 1<<16)]
	}
	if on("FRAME-1/latin-1") {
		f.line = bytes.ReplaceAll(f.line, []byte("é"), []byte{0xE9})
	}
	if on("VAL-3/writes-infinity") {
		f.line = bytes.ReplaceAll(f.line, []byte(`"`+infinity+`"`), []byte(infinity))
	}
	line := slices.Concat(f.line, []byte(pick(on("FRAME-1/no-lf"), "", "\n")))
	switch {
	case !isBulk(int64(len(f.blobs))) || on("BULK-2/only-reads"):
		_, _ = output.Write(append(line, f.blobs...))
	case on("BULK-2/blobs-first"):
		_, _ = socket.Write(f.blobs)
		_, _ = output.Write(line)
	default:
		_, _ = output.Write(line)
		_, _ = socket.Write(f.blobs)
	}
}

func notify(method string, params object) {
	if f, bad := encode(object{"method": method, "params": params}, false); bad == nil {
		f.send()
	}
}

// rewrite copies a value, passing every part of it through change, innermost first.
func rewrite(value any, change func(any) any) any {
	switch v := value.(type) {
	case object:
		fields := object{}
		for name, member := range v {
			fields[name] = rewrite(member, change)
		}
		value = fields
	case []any:
		list := make([]any, len(v))
		for i, member := range v {
			list[i] = rewrite(member, change)
		}
		value = list
	}
	return change(value)
}

func depth(value any) (deepest int64) {
	switch v := value.(type) {
	case object:
		for _, member := range v {
			deepest = max(deepest, depth(member))
		}
	case []any:
		for _, member := range v {
			deepest = max(deepest, depth(member))
		}
	default:
		return 0
	}
	return deepest + 1
}

// integer returns 0 for anything that is not one.
func integer(value any) int64 {
	number, _ := value.(json.Number)
	n, _ := number.Int64()
	return n
}
