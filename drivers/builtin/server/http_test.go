package server_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/drivers/builtin/server"
)

type object = map[string]any

type pulled struct{ Messages []pulledMessage }

type pulledMessage struct {
	Receipt, ID, Body string
	Attempt           int
	Headers           map[string]string
}

func (m pulledMessage) receipts() object { return object{"receipts": []string{m.Receipt}} }

// pull wants the one message that is on offer.
func (r rig) pull(from, lease, id string, attempt int) pulledMessage {
	r.Helper()
	var got pulled
	r.must(r.post("pull", object{"from": from, "max": 10, "wait": "30s", "lease": lease}, &got))
	if len(got.Messages) != 1 || got.Messages[0].ID != id || got.Messages[0].Attempt != attempt {
		r.Fatalf("pulled %+v, want attempt %d of %q", got, attempt, id)
	}
	return got.Messages[0]
}

func TestPullsKeepOrderAndCountAttempts(t *testing.T) {
	r := newRig(t, server.Options{})
	r.must(r.post("publish", `{"to":"queue:jobs","messages":[{"id":"a","key":"k","body":{"n": 1}},{"id":"b","key":"k"}]}`, nil))
	forgotten := r.pull("queue:jobs", "50ms", "a", 1)
	again := r.pull("queue:jobs", "1m", "a", 2)
	if again.Body != `{"n": 1}` {
		t.Errorf("the body is %q", again.Body)
	}
	r.hasStatus(http.StatusGone, r.post("ack", forgotten.receipts(), nil))
	r.must(r.post("ack", again.receipts(), nil))

	bad := r.pull("queue:jobs", "1m", "b", 1)
	r.must(r.post("fail", object{"receipts": []string{bad.Receipt}, "permanent": true, "reason": "no such part"}, nil))
	if dead := r.pull("dead:queue:jobs", "1m", "b", 1); dead.Headers["ferry-dead-reason"] != "no such part" {
		t.Errorf("the dead letter is %+v", dead)
	}
}

func TestAttemptsOutlastAPauseInPulling(t *testing.T) {
	r := newRig(t, server.Options{})
	bus := r.open("")
	r.must(bus.Publish(r.ctx, jobs, &core.Message{ID: "a", Key: "k"}))
	for attempt := 1; attempt <= 10; attempt++ {
		m := r.pull("queue:jobs", "1m", "a", attempt)
		r.must(r.post("fail", object{"receipts": []string{m.Receipt}, "retry_after": "10ms"}, nil))
		if attempt == 4 {
			r.eventually("the idle pullers to give up their shards", func() bool {
				info, err := bus.Inspect(r.ctx, jobs)
				return err == nil && info.Consumers == 0
			})
		}
	}
	r.pull("dead:queue:jobs", "1m", "a", 1)
}

func TestAnyBytesCrossHTTP(t *testing.T) {
	r := newRig(t, server.Options{})
	bus := r.open("")
	sent := &core.Message{ID: "\xff", Key: "k\x00", Headers: map[string]string{"\xfe": "\x80"}, Body: []byte("\xc0\x00")}
	r.must(bus.Publish(r.ctx, jobs, sent))
	var got struct{ Messages []object }
	r.must(r.post("pull", `{"from":"queue:jobs","wait":"1m"}`, &got))
	for _, m := range got.Messages {
		delete(m, "receipt")
		delete(m, "attempt")
	}
	r.must(r.post("publish", object{"to": "queue:copies", "messages": got.Messages}, nil))
	d := r.receive(r.subscribe(bus, core.Queue("copies")))
	if d.ID != sent.ID || d.Key != sent.Key || !maps.Equal(d.Headers, sent.Headers) || string(d.Body) != string(sent.Body) {
		t.Errorf("got %#v", d.Message)
	}
}

func TestARequestFromAWindowsFile(t *testing.T) {
	r := newRig(t, server.Options{})
	r.must(r.post("publish", "\ufeff{\"to\": \"queue:jobs\",\r\n\"messages\": [{\"id\": \"a\"}]}\r\n\r\n", nil))
	r.pull("queue:jobs", "1m", "a", 1)
}

func TestBadHTTPRequests(t *testing.T) {
	r := newRig(t, server.Options{MaxRequest: 2 << 20})
	publish := func(messages string) string { return `{"to":"queue:jobs","messages":[` + messages + `]}` }
	for _, c := range []struct {
		call, request string
		status        int
	}{
		{"publish", "", http.StatusBadRequest},
		{"publish", publish(""), http.StatusBadRequest},
		{"publish", publish("{}") + "{}", http.StatusBadRequest},
		{"publish", publish(`{"bdoy":"x"}`), http.StatusBadRequest},
		{"publish", publish("{\"body\":\"\xff\"}"), http.StatusBadRequest},
		{"publish", publish(`{"body":"\ud800"}`), http.StatusBadRequest},
		{"publish", publish(`{"key":42}`), http.StatusBadRequest},
		{"publish", publish(`{},{"headers":{"ferry-id":"x"}}`), http.StatusBadRequest},
		{"publish", publish(`{"id":"!","fields_base64":true}`), http.StatusBadRequest},
		{"publish", `{"to":"queue:a b","messages":[{}]}`, http.StatusBadRequest},
		{"publish?namspace=x", publish("{}"), http.StatusBadRequest},
		{"publish", `{"to":"attached-queue:absent","messages":[{}]}`, http.StatusNotFound},
		{"publish", publish(fmt.Sprintf(`{"key":"%0256d"}`, 0)), http.StatusRequestEntityTooLarge},
		{"publish", publish(strings.Repeat("{},", 1000) + "{}"), http.StatusRequestEntityTooLarge},
		{"publish", publish(strings.Repeat(" ", 2<<20)), http.StatusRequestEntityTooLarge},
		{"pull", `{"from":"live:orders"}`, http.StatusBadRequest},
		{"pull", `{"from":"queue:jobs","wait":"1h"}`, http.StatusBadRequest},
		{"pull", `{"from":"queue:jobs","lease":30}`, http.StatusBadRequest},
		{"ack", `{"receipts":"x"}`, http.StatusBadRequest},
	} {
		r.hasStatus(c.status, r.post(c.call, c.request, nil))
	}
	r.awaitMetric("ferry_published_total 0")
	r.awaitMetric("ferry_in_flight_bytes 0")
}
