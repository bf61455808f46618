package main

import "maps"

var (
	lastAsked int64
	replies   = map[int64]object{} // under mu; nil for a request that is still open
)

// deliver takes the reply to a nested job.
func deliver(fields object) {
	update(func() {
		id := integer(fields["id"])
		if on("NEST-5/takes-any-reply") {
			id = lastAsked
		}
		if given, open := replies[id]; open && given == nil {
			replies[id] = fields
		} else if on("NEST-5/answers-stray-reply") {
			reply(&message{id: fields["id"]}, nil, &failure{code: -32600, text: "invalid request"}, false).send()
		}
	})
}

func (m *message) delegate(method string, params any, pool string, copies int64) (result any, bad *failure) {
	if !has["nested"] && !on("NEST-2/asks-unoffered") {
		return nil, raise("the host does not take nested jobs", 0, false)
	}
	defer update(func() { clear(replies) })
	var ids []int64
	for i := range copies {
		update(func() {
			lastAsked = pick(on("NEST-1/restarts-ids"), i, lastAsked) + 1
			lastAsked = pick(on("NEST-1/one-id"), 1, lastAsked)
			ids, replies[lastAsked] = append(ids, lastAsked), nil
		})
		meta := pick(on("NEST-1/no-parent"), object{}, object{"parent": m.id})
		maps.Copy(meta, pick(pool != "", object{"pool": pool}, nil))
		f, unsendable := encode(object{"id": ids[i], "method": method, "params": pick[any](params == nil, []any{}, params), "meta": meta}, has["blobs"])
		if unsendable != nil {
			return nil, raise(unsendable.text, 0, false)
		}
		f.send()
	}
	for _, id := range ids {
		var answer object
		await(func() bool {
			switch answer = replies[id]; {
			case answer != nil:
			case m.stopped() && !on("NEST-3/deaf-while-waiting"):
				bad = cancelled
			case ended && !on("NEST-3/waits-for-ever"):
				bad = raise("the input ended", 0, false)
			}
			return answer != nil || bad != nil
		})
		if cause, failed := answer["error"].(object); failed {
			data := object{"type": "NestedFailure", "cause": object{"code": cause["code"], "message": cause["message"]}}
			code := pick(on("NEST-4/passes-code"), integer(cause["code"]), -32000)
			bad = &failure{code, "a nested job failed", pick(on("NEST-4/no-cause"), nil, data)}
		}
		if bad != nil {
			return nil, bad
		}
		result = answer["result"]
	}
	return result, nil
}
