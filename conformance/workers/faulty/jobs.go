package main

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

var (
	mu      sync.Mutex
	changed = sync.NewCond(&mu)

	queue                       []*message
	running                     *message
	ended, terminated, retiring bool
	strayCancel                 bool
)

func update(change func()) {
	mu.Lock()
	defer mu.Unlock()
	change()
	changed.Broadcast()
}

func await(condition func() bool) {
	mu.Lock()
	defer mu.Unlock()
	for !condition() {
		changed.Wait()
	}
}

// failure is the error member of a reply.
type failure struct {
	code int64
	text string
	data object
}

var (
	notStarted = &failure{code: -32040, text: "not started"}
	cancelled  = &failure{code: -32052, text: "cancelled"}
)

func control(m *message) {
	params, _ := m.params.(object)
	if m.method != "rpc.cancel" && m.method != "rpc.credit" {
		if on("INIT-4/refuses-unknown-notification") {
			os.Exit(76)
		}
		return
	}
	if on("TKT-5/ticket-for-control") && has["tickets"] {
		takeTicket(0)
	}
	update(func() {
		jobs := append([]*message{running}, queue...)
		i := slices.IndexFunc(jobs, func(job *message) bool { return job != nil && job.id == params["id"] })
		switch {
		case m.method == "rpc.credit":
			if i >= 0 && !on("ITEM-3/ignores-credit") && (i == 0 || !on("ITEM-3/drops-early-credit")) {
				jobs[i].credit += integer(params["bytes"])
			}
		case i >= 0:
			jobs[i].cancelled = has["cancel"] && !on("CAN-1/ignores-cancel") && (i == 0 || !on("CAN-3/loses-cancel"))
			if i > 0 && on("CAN-3/leaves-ticket") {
				jobs[i].refusal = cancelled
			}
		case on("CAN-2/answers-stray-cancel"):
			reply(&message{id: params["id"]}, nil, cancelled, false).send()
		case on("CAN-2/cancels-another-job"):
			strayCancel = true
		}
	})
}

// stopped is called under mu.
func (m *message) stopped() bool {
	return m.cancelled || strayCancel || terminated && !on("STOP-1/lets-job-run")
}

func serve() {
	for {
		var m *message
		await(func() bool { return len(queue) > 0 || ended || terminated })
		if on("INIT-7/newest-first") || on("JOB-8/drops-queue") || on("ITEM-3/drops-early-credit") {
			time.Sleep(150 * time.Millisecond) // these faults show only once more has been read
		}
		update(func() {
			if len(queue) > 0 && (!terminated || on("STOP-1/starts-more-jobs")) && (!ended || !on("JOB-8/drops-queue")) {
				i := pick(on("INIT-7/newest-first"), len(queue)-1, 0)
				m = queue[i]
				queue = slices.Delete(queue, i, i+1)
			}
		})
		switch {
		case m == nil:
			shutDown()
		case m.batch != nil:
			answerBatch(m.batch)
		case on("INIT-7/all-at-once"):
			go answer(m)
			time.Sleep(5 * time.Millisecond)
		default:
			answer(m)
		}
	}
}

func answer(m *message) {
	f, due := run(m, has["blobs"])
	switch {
	case !due || on("JOB-1/never-answers"):
	case on("TKT-4/ticket-before-reply") && has["tickets"]:
		time.AfterFunc(time.Second, f.send)
	case on("JOB-1/answers-twice"):
		f.send()
		f.send()
	default:
		f.send()
	}
	for _, send := range late {
		send()
		late = nil
	}
}

// late holds what a fault puts off until after the reply.
var late []func()

func sendOrDelay(delay bool, send func()) {
	if delay {
		late = append(late, send)
	} else {
		send()
	}
}

func answerBatch(batch []*message) {
	var lines [][]byte
	for _, m := range batch {
		m.inBatch = true
		if f, due := run(m, false); due {
			lines = append(lines, f.line)
		}
	}
	if len(lines) > 0 || on("JOB-7/answers-empty-array") {
		frame{line: fmt.Appendf(nil, "[%s]", bytes.Join(lines, []byte(",")))}.send()
	}
}

// run returns a request's reply, and whether one is due.
func run(m *message, withBlobs bool) (frame, bool) {
	var result any
	bad := m.refusal
	isJob := !strings.HasPrefix(m.method, "rpc.") || m.method == "rpc.run"
	ticketed := has["tickets"] && (isJob && integer(m.id) > 0 || on("TKT-5/ticket-for-all"))
	ticketed = ticketed && (!m.inBatch || !on("TKT-9/batch-takes-none"))
	switch {
	case bad != nil:
	case m.method == "rpc.initialize":
		bad = &failure{code: -32600, text: "the handshake must come first"}
	case !greeted && on("INIT-5/needs-handshake"):
		bad = &failure{code: -32600, text: "no handshake"}
	case retiring && isJob && !on("STOP-4/goes-on"):
		bad = notStarted
	case ticketed && !on("TKT-2/takes-no-ticket") && !on("TKT-2/ticket-after-job") && !takeTicket(integer(m.id)):
		bad = notStarted
	default:
		update(func() { running = m })
		result, bad = perform(m)
		bad = blameLeftWork(m, bad)
		update(func() { running, retiring = nil, retiring || terminated && !on("STOP-1/starts-more-jobs") })
		if ticketed && on("TKT-2/ticket-after-job") {
			takeTicket(integer(m.id))
		}
	}
	due := m.hasID || on("JOB-3/answers-notification") || bad != nil && on("JOB-3/answers-failed-notification")
	return reply(m, result, bad, withBlobs), due
}

func takeTicket(id int64) bool {
	for {
		ticket := make([]byte, pick(on("TKT-2/reads-ahead"), 4096, 8))
		if n, _ := syscall.Read(3, ticket); n < 8 {
			return on("TKT-3/runs-without-ticket")
		}
		switch got := int64(binary.BigEndian.Uint64(ticket)); {
		case got == id || id == 0 || got < id && on("TKT-2/takes-lower-ticket") || got > id && on("TKT-6/takes-higher-ticket"):
			return true
		case got > id:
			os.Exit(76)
		}
	}
}

func reply(m *message, result any, bad *failure, withBlobs bool) frame {
	fields := object{"id": m.id}
	if number, ok := m.id.(json.Number); ok && m.method != "rpc.initialize" {
		switch {
		case on("JOB-2/float-id"):
			fields["id"], _ = number.Float64()
		case on("JOB-2/string-id"):
			fields["id"] = number.String()
		case on("JOB-2/32-bit-id"):
			fields["id"] = int32(integer(number))
		}
	}
	if retiring && (bad != notStarted || leftWork) && !on("STOP-4/does-not-say") {
		fields["meta"] = object{"retire": true}
	}
	if bad == nil {
		if result != nil || !on("JOB-1/omits-null-result") {
			fields["result"] = result
		}
		f, unsendable := encode(fields, withBlobs)
		if unsendable == nil {
			return f
		}
		bad = unsendable
	}
	if !on("JOB-1/result-and-error") {
		delete(fields, "result")
	} else {
		fields["result"] = nil
	}
	text := pick(on("ERR-3/chokes-on-bytes"), bad.text, strings.ToValidUTF8(bad.text, "?"))
	for {
		body := object{"code": bad.code, "message": text}
		if bad.data != nil {
			body["data"] = bad.data
		}
		fields["error"] = body
		f, unsendable := encode(fields, false)
		if unsendable == nil || text == "" || on("ERR-3/long-error") {
			return f
		}
		if on("ERR-3/chokes-on-bytes") {
			os.Exit(70)
		}
		text = strings.ToValidUTF8(text[:len(text)/2], "")
	}
}

// produce sends or gathers the items of a job.
func produce(m *message, next func(i int64) (any, bool)) (any, *failure) {
	_, stream := m.meta["credit"]
	stream = (stream && has["items"] || on("ITEM-4/always-streams")) && !on("ITEM-1/never-streams")
	list, size := []any{}, int64(0)
	for i := int64(0); ; i++ {
		item, ok := next(i)
		if !ok {
			return pick[any](stream, nil, list), nil
		}
		f, bad := encode(object{"method": "rpc.item", "params": object{"id": m.id, "value": item}}, has["blobs"])
		if bad != nil && on("ITEM-5/skips-bad-item") {
			continue
		} else if bad != nil {
			return nil, bad
		}
		var stop bool
		await(func() bool {
			stop = m.stopped() && !pick(m.credit > 0, on("ITEM-8/deaf-with-credit"), on("ITEM-3/deaf-while-waiting"))
			return stop || !stream || m.credit > 0 || ended && !on("ITEM-6/waits-for-ever") || on("ITEM-2/ignores-credit") ||
				m.credit == 0 && on("ITEM-2/sends-at-zero") || on("ITEM-4/always-streams")
		})
		switch {
		case stop:
			return nil, cancelled
		case stream:
			update(func() { m.credit -= int64(len(f.line) + pick(on("ITEM-2/blobs-are-free"), 0, len(f.blobs))) })
			sendOrDelay(on("ITEM-1/after-reply"), f.send)
		default:
			text, _ := json.Marshal(item)
			if size += int64(len(text)) + 1; size > limits["line"] && on("ITEM-4/never-stops") {
				await(m.stopped) // stands for gathering without end, which would exhaust the machine
			}
			if size > limits["line"] {
				return nil, &failure{code: -32043, text: overLimit("line")}
			}
			list = append(list, item)
		}
	}
}
