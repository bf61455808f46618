package main

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"
	"time"
)

// methods gives each test method's parameters as name:type, with ? after those that are optional.
var methods = map[string]string{
	"echo": "value:any", "subtract": "minuend:int subtrahend:int", "fail": "message:text code:int? permanent:bool?",
	"unencodable": "kind:text", "repeat": "text:text count:int", "nest": "depth:int",
	"print": "stdout:text? stderr:text? count:int?", "sleep": "ms:int", "block": "ms:int",
	"record": "path:text line:text ms:int?", "exit": "code:int", "pid": "", "args": "", "context": "", "spoil": "",
	"count": "to:int fail:bool? pad:int?", "items": "values:list", "progress": "steps:int",
	"log": "level:text message:text fields:any? count:int?", "write": "stdout:blob stderr:blob",
	"reverse": "data:blob", "mirror": "data:blob", "blobs": "parts:blobs", "bytes": "size:int",
	"delegate": "method:text params:any? pool:text? copies:int?",
}

// convert returns value as the given type, if it fits.
func convert(value any, kind string) (_ any, ok bool) {
	switch kind {
	case "int":
		number, _ := value.(json.Number)
		n, err := number.Int64()
		return n, err == nil
	case "text":
		_, ok = value.(string)
	case "bool":
		_, ok = value.(bool)
	case "list":
		_, ok = value.([]any)
	case "blob":
		if text, isText := value.(string); isText {
			data, err := base64.StdEncoding.DecodeString(text)
			return pick(on("BLOB-2/does-not-decode"), []byte(text), data), err == nil
		}
		_, ok = value.([]byte)
	case "blobs":
		parts, isList := value.([]any)
		for i := range parts {
			if parts[i], ok = convert(parts[i], "blob"); !ok {
				return nil, false
			}
		}
		ok = isList
	default:
		ok = true
	}
	return value, ok
}

func bind(signature string, params any) (object, *failure) {
	invalid := func(name string) (object, *failure) {
		if on("VAL-1/names-no-param") || name == "" {
			return nil, &failure{code: -32602, text: "invalid params"}
		}
		return nil, &failure{code: -32602, text: "invalid params: " + name, data: object{"param": name}}
	}
	specs, given, bound := strings.Fields(signature), object{}, object{"count": int64(1)}
	switch p := params.(type) {
	case object:
		given = maps.Clone(p)
	case []any:
		if len(p) > len(specs) && !on("VAL-1/accepts-anything") {
			return invalid("")
		}
		for i := range min(len(p), len(specs)) {
			name, _, _ := strings.Cut(specs[i], ":")
			given[name] = p[i]
		}
	}
	for _, spec := range specs {
		name, kind, _ := strings.Cut(spec, ":")
		kind, optional := strings.CutSuffix(kind, "?")
		value, present := given[name]
		delete(given, name)
		if !present && optional {
			continue
		}
		var fits bool
		if bound[name], fits = convert(value, kind); (!fits || !present) && !on("VAL-1/accepts-anything") {
			return invalid(name)
		}
	}
	if len(given) > 0 && !on("VAL-1/accepts-anything") {
		return invalid(slices.Min(slices.Collect(maps.Keys(given))))
	}
	return bound, nil
}

// arrive puts blobs in the place of their refs, and mangles values as some languages do.
func (m *message) arrive(value any) any {
	switch v := value.(type) {
	case string:
		if data, isRef := m.blobs[v]; isRef && !on("BLOB-1/ignores-refs") {
			return data
		}
		if on("VAL-2/c-strings") {
			value, _, _ = strings.Cut(v, "\x00")
		}
	case json.Number:
		double, overflow := v.Float64()
		if overflow != nil || on("VAL-2/doubles") && m.method == "echo" {
			return double
		}
	case object:
		if on("VAL-2/drops-proto-key") {
			delete(v, "__proto__")
		}
		if len(v) == 0 && on("VAL-2/object-is-array") {
			return []any{}
		}
	case bool:
		return pick(!v && on("VAL-2/false-is-null"), nil, value)
	}
	return value
}

func raise(text string, code int64, permanent bool) *failure {
	if on("ERR-1/dies") {
		os.Exit(70)
	}
	own := code == -32602 || code != 0 && (code < -32768 || code > -32000 || on("ERR-2/passes-reserved-code"))
	data := object{"type": "Failure", "cause": object{"type": "Failure", "message": "root cause"}}
	if permanent {
		data["permanent"] = true
	}
	return &failure{pick(own && !on("ERR-2/drops-own-code"), code, -32000), text, pick(on("ERR-1/no-type"), nil, data)}
}

func appendLine(path, line string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = file.WriteString(line + "\n")
	return errors.Join(err, file.Close())
}

func (m *message) sleep(ms int64) (bad *failure) {
	done := ms <= 0
	defer time.AfterFunc(time.Duration(ms)*time.Millisecond, func() { update(func() { done = true }) }).Stop()
	await(func() bool {
		if !done && m.stopped() {
			bad = pick(on("CAN-1/wrong-code"), &failure{code: -32000, text: "cancelled"}, cancelled)
		}
		return done || bad != nil
	})
	return bad
}

func (m *message) emit(stdout, stderr string) {
	if has["pool"] && m.meta["output"] == true {
		m.relay("stdout", stdout)
		m.relay("stderr", stderr)
	} else if !on("OUTP-2/never-flushes") {
		_, _ = pick(has["pipes"] && !on("PIPE-4/keeps-stdout") || on("PIPE-3/prints-to-wire"), os.Stdout, os.Stderr).WriteString(stdout)
		_, _ = os.Stderr.WriteString(stderr)
	}
}

func nest(depth int64) []any {
	value := []any{}
	for range depth - 1 {
		value = []any{value}
	}
	return value
}

func unencodable(kind string) (any, *failure) {
	if manner("minimal") && kind != "nan" && kind != "error" {
		kind = pick(kind == "utf8" || manner("defaults"), "utf8", "other "+kind)
		if kind != "utf8" && manner("returns-null") {
			return nil, nil
		}
	}
	switch kind {
	case "nan":
		return math.NaN(), nil
	case "utf8":
		return "\xff", nil
	case "error":
		return nil, raise("bad \xff byte", 0, false)
	case "infinity":
		return math.Inf(1), nil
	case "buried":
		return object{"rows": []any{object{"price": math.NaN()}}}, nil
	}
	return nil, raise("unknown kind "+kind, -32602, false)
}

func call(m *message) (any, *failure) {
	signature, known := methods[m.method]
	optional := !known && !manner("minimal")
	if optional {
		signature, known = optionalMethods[m.method]
	}
	if !known {
		return nil, &failure{code: pick[int64](on("JOB-4/wrong-code"), -32000, -32601), text: "method not found: " + m.method}
	}
	p, bad := bind(signature, rewrite(m.params, m.arrive))
	if bad != nil {
		return nil, bad
	}
	if optional {
		return m.callOptional(p)
	}
	num := func(name string) int64 { n, _ := p[name].(int64); return n }
	text := func(name string) string { s, _ := p[name].(string); return s }
	blob := func(name string) []byte { b, _ := p[name].([]byte); return b }
	list := func(name string) []any { l, _ := p[name].([]any); return l }

	switch m.method {
	case "echo":
		return p["value"], nil
	case "subtract":
		return num("minuend") - num("subtrahend"), nil
	case "fail":
		return nil, raise(text("message"), num("code"), p["permanent"] == true)
	case "unencodable":
		return unencodable(text("kind"))
	case "repeat":
		return strings.Repeat(text("text"), int(num("count"))), nil
	case "nest":
		return nest(num("depth")), nil
	case "print":
		if streamsClosed {
			return "printed", pick(on("PROC-5/prints-nowhere"), nil, raise("the stream is closed", 0, false))
		}
		m.emit(strings.Repeat(text("stdout"), int(num("count"))), strings.Repeat(text("stderr"), int(num("count"))))
		return "printed", nil
	case "write":
		m.emit(string(blob("stdout")), string(blob("stderr")))
	case "sleep":
		return nil, m.sleep(num("ms"))
	case "block":
		time.Sleep(time.Duration(num("ms")) * time.Millisecond)
	case "record":
		if err := appendLine(text("path"), text("line")); err != nil {
			return nil, raise(err.Error(), 0, false)
		}
		return text("line"), m.sleep(num("ms"))
	case "delegate":
		return m.delegate(text("method"), p["params"], text("pool"), max(num("copies"), 1))
	case "exit":
		os.Exit(int(num("code")))
	case "pid":
		return os.Getpid(), nil
	case "args":
		return args, nil
	case "context":
		context := object{"timeout": nil, "attempt": 1, "name": "", "tag": "", "traceparent": ""}
		for name := range context {
			if value, ok := m.meta[name]; ok && !on("META-1/ignores-meta") {
				context[name] = value
			}
		}
		return context, nil
	case "spoil":
		update(func() { retiring = true })
		return "spoiled", nil
	case "count":
		result, bad := produce(m, func(i int64) (any, bool) {
			return pick[any](num("pad") > 0, strings.Repeat("x", int(num("pad"))), i), i != num("to")
		})
		if bad == nil && p["fail"] == true {
			bad = raise("failed after the last item", 0, false)
		}
		return result, bad
	case "items":
		return produce(m, func(i int64) (any, bool) {
			if int(i) == len(list("values")) {
				return nil, false
			}
			value := list("values")[i]
			return pick[any](value == "nan", math.NaN(), pick[any](value == "blob", []byte{0, 0xFF}, value)), true
		})
	case "progress":
		for i := range num("steps") {
			m.note("progress", object{"done": i + 1, "total": num("steps"), "message": fmt.Sprint("step ", i+1)})
		}
	case "log":
		record := object{"level": text("level"), "message": text("message")}
		if p["fields"] != nil {
			record["fields"] = p["fields"]
		}
		for range num("count") {
			m.note("log", record)
		}
	case "reverse":
		data := slices.Clone(blob("data"))
		slices.Reverse(data)
		return data, nil
	case "mirror":
		return blob("data"), nil
	case "blobs":
		sizes := []any{}
		for _, part := range list("parts") {
			data, _ := part.([]byte)
			sizes = append(sizes, len(data))
		}
		return object{"sizes": sizes, "parts": list("parts")}, nil
	case "bytes":
		data := make([]byte, num("size"))
		for i := range data {
			data[i] = byte(i % 251)
		}
		return data, nil
	}
	return nil, nil
}

func (m *message) note(capability string, params object) {
	if m.hasID && (has[capability] || on("NOTE-2/sends-unasked")) {
		params["id"] = m.id
		sendOrDelay(on("NOTE-1/after-reply"), func() { notify("rpc."+capability, params) })
	}
}
