package console

import (
	"net/http"
	"strings"
	"testing"

	"github.com/ferry/ferry/core"
)

func TestSendThenPeekConsumesNothing(t *testing.T) {
	f := newFixture(t)
	sent := ask[sendReply](f, "send", sendRequest{To: "queue:jobs", Key: "k", Subject: "a.b", Headers: map[string]string{"h": "v"}, Body: "né"})
	for range 2 {
		reply := ask[peekReply](f, "peek", peekRequest{"queue:jobs"})
		if len(reply.Messages) != 1 || reply.More {
			t.Fatalf("peeked %+v", reply)
		}
		m := reply.Messages[0]
		got := strings.Join([]string{m.ID.String(), m.Key.String(), m.Subject.String(), m.Headers[0][1].String(), m.Body.String()}, " ")
		if got != sent.ID+" k a.b v né" || m.Size != 3 || m.Dead != nil {
			t.Fatalf("peeked %+v", m)
		}
	}
	for range peekLimit {
		f.must(f.bus.Publish(t.Context(), jobs, &core.Message{}))
	}
	if reply := ask[peekReply](f, "peek", peekRequest{"queue:jobs"}); len(reply.Messages) != peekLimit || !reply.More {
		t.Errorf("peeked %d, more: %t", len(reply.Messages), reply.More)
	}
	f.wantBacklog(jobs, peekLimit+1)
}

func TestRedriveAndPurge(t *testing.T) {
	f := newFixture(t)
	f.kill("\xff\x00", "\xfe\x00", `\xff\x00`)
	letters := ask[peekReply](f, "peek", peekRequest{"dead:queue:jobs"}).Messages
	var chosen [][]byte
	for _, m := range letters {
		if m.Dead == nil || m.Dead.Attempts != 1 || m.Dead.Reason.String() != "no good" || len(m.Headers) != 0 {
			t.Fatalf("dead letter %+v", m)
		}
		if string(m.Ref) == "\xff\x00" {
			chosen = append(chosen, m.Ref)
		}
	}
	if reply := ask[redriveReply](f, "redrive", redriveRequest{Origin: "queue:jobs", Refs: chosen}); reply.Redriven != 1 {
		t.Fatalf("redrove %d", reply.Redriven)
	}
	sub, err := f.bus.Subscribe(t.Context(), jobs)
	f.must(err)
	d, err := sub.Receive(t.Context())
	f.must(err)
	if d.Ack(); d.ID != "\xff\x00" {
		t.Errorf("redrove %q", d.ID)
	}
	f.must(sub.Drain(t.Context()))
	f.wantBacklog(core.DeadLetters(jobs), 2)

	f.must(f.bus.Publish(t.Context(), jobs, &core.Message{}))
	ask[struct{}](f, "purge", purgeRequest{"queue:jobs"})
	f.wantBacklog(core.DeadLetters(jobs), 0)
	f.wantBacklog(jobs, 1)
}

func TestRedriveAll(t *testing.T) {
	f := newFixture(t)
	f.kill("a", "b")
	if reply := ask[redriveReply](f, "redrive", redriveRequest{Origin: "queue:jobs", All: true}); reply.Redriven != 2 {
		t.Errorf("redrove %d", reply.Redriven)
	}
	f.wantBacklog(jobs, 2)
}

func TestBadRequestsChangeNothing(t *testing.T) {
	f := newFixture(t)
	f.kill("a")
	f.must(f.bus.Declare(t.Context(), news.Group("g")))
	sendOf := func(size int) string { return `{"to":"queue:jobs","body":"` + strings.Repeat("x", size) + `"}` }
	for _, c := range []struct {
		name, body string
		status     int
		says       string
	}{
		{"send", ``, http.StatusBadRequest, "JSON"},
		{"send", `{"to":"queue:jobs"} {}`, http.StatusBadRequest, "more follows"},
		{"send", `{"to":"queue:jobs","colour":1}`, http.StatusBadRequest, "colour"},
		{"send", `{"to":"topic:news:g"}`, http.StatusBadRequest, "published to"},
		{"send", `{"to":"queue:jobs","headers":{"ferry-x":""}}`, http.StatusBadRequest, "ferry-"},
		{"send", sendOf(core.DefaultMaxBody + 1), http.StatusRequestEntityTooLarge, "body"},
		{"send", sendOf(maxRequest), http.StatusRequestEntityTooLarge, "2 MiB"},
		{"peek", `{"queue":"topic:news"}`, http.StatusBadRequest, "not a queue"},
		{"peek", `{"queue":"queue:absent"}`, http.StatusNotFound, "absent"},
		{"tail", `{"topic":"queue:jobs"}`, http.StatusBadRequest, "not a topic"},
		{"tail", `{"topic":"topic:news:g"}`, http.StatusBadRequest, "not a topic"},
		{"tail", `{"topic":"topic:absent"}`, http.StatusNotFound, "absent"},
		{"tail", `{"topic":"topic:news","where":"a >"}`, http.StatusBadRequest, "selector"},
		{"redrive", `{"origin":"queue:jobs","refs":[]}`, http.StatusBadRequest, "either"},
		{"redrive", `{"origin":"queue:jobs","refs":["YQ=="],"all":true}`, http.StatusBadRequest, "either"},
		{"redrive", `{"origin":"queue:jobs","refs":["YQ==","Yg=="]}`, http.StatusNotFound, "ID"},
		{"redrive", `{"origin":"live:news","all":true}`, http.StatusBadRequest, ""},
		{"purge", `{"origin":"inbox"}`, http.StatusBadRequest, ""},
		{"purge", `{}`, http.StatusBadRequest, ""},
	} {
		if w := f.serve(f.request(c.name, c.body)); w.Code != c.status || !strings.Contains(w.Body.String(), c.says) {
			t.Errorf("%s %.60s: status %d, want %d and %q: %s", c.name, c.body, w.Code, c.status, c.says, w.Body)
		}
	}
	f.wantBacklog(jobs, 0)
	f.wantBacklog(core.DeadLetters(jobs), 1)
	if entries := ask[overview](f, "overview", struct{}{}).Entries; len(entries) != 4 {
		t.Errorf("the namespace has %+v", entries)
	}
}
