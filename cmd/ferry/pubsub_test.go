package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
)

const (
	jobs, copies = core.Queue("jobs"), core.Queue("copies")
	orders       = core.Topic("orders")
	hostile      = "\x1b]0;title\a\r\x00\x7f\u009b\u202e\u2066"
)

// awkwardMessages have every field, with text that JSON and terminals find hard.
func awkwardMessages() (msgs []*core.Message) {
	now := time.Now()
	for i, text := range []string{"plain", hostile, "\xff\xfe\x00", `"\ud800\\`, "日本語\n😀\ufffd"} {
		msgs = append(msgs, &core.Message{
			ID: fmt.Sprint(i, text), Key: text, Subject: text, CorrelationID: text, ReplyTo: text,
			Headers: map[string]string{text: "value", "name": text, "empty": ""}, Body: []byte(text),
			Time: now.Add(-time.Hour), DeliverAt: now.Add(-time.Minute), ExpiresAt: now.Add(time.Hour),
		})
	}
	return append(msgs, &core.Message{ID: "9 empty", Time: now})
}

func wantSameMessages(t *testing.T, got, want []*core.Message) {
	t.Helper()
	describeAll := func(msgs []*core.Message) (texts []string) {
		for _, m := range msgs {
			texts = append(texts, fmt.Sprintf("%q %q %q %v", []string{m.ID, m.Key, m.Subject, m.CorrelationID, m.ReplyTo}, m.Headers, m.Body,
				[]int64{m.Time.UnixMilli(), m.DeliverAt.UnixMilli(), m.ExpiresAt.UnixMilli(), int64(m.Priority)}))
		}
		slices.Sort(texts)
		return texts
	}
	if got, want := describeAll(got), describeAll(want); !slices.Equal(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func numberedMessages(n, keys int) (msgs []*core.Message) {
	for i := range n {
		m := &core.Message{ID: fmt.Sprint(i), Body: fmt.Append(nil, i)}
		if keys > 0 {
			m.Key = fmt.Sprint("key", i%keys)
		}
		msgs = append(msgs, m)
	}
	return msgs
}

func TestSubJSONIsPubInput(t *testing.T) {
	onBuiltins(t, func(t *testing.T, b testBroker) {
		want := awkwardMessages()
		b.send(jobs, want...)
		b.ferry("sub", "queue:jobs").exits(exitOK, `\x1b]0;title\a`, `\u202e`, `\xff`, "日本語", "none was consumed")
		b.ferry("sub", "queue:jobs", "-n", "2").exits(exitOK, "the first 2 messages")
		b.wantBacklog(jobs, len(want))

		lines := b.ferry("sub", "queue:jobs", "--consume", "--json", "-n", fmt.Sprint(len(want))).exits(exitOK)
		b.wantBacklog(jobs, 0)
		b.feed(lines, "pub", "queue:copies").exits(exitOK, "published 6 messages")
		wantSameMessages(t, b.take(copies, len(want), nil), want)
	})
}

func TestPubFlagsAndFile(t *testing.T) {
	b := openBroker(t, memURL())
	b.ferry("pub", "queue:jobs", "a", "b", "-k", "k", "-s", "x.y", "-H", "h=1=2,3", "--ttl", "1h", "--json").exits(exitOK, `{"published":2}`)
	got := b.take(jobs, 2, nil)
	if m := got[1]; string(m.Body) != "b" || m.Key != "k" || m.Subject != "x.y" || m.Headers["h"] != "1=2,3" || m.ExpiresAt.IsZero() {
		t.Errorf("got %+v", m)
	}

	path, body := filepath.Join(t.TempDir(), "body"), "\ufeffa\r\n\n\xff"
	must(t, os.WriteFile(path, []byte(body), 0o600))
	b.ferry("pub", "queue:jobs", "--file", path, "--id", "one").exits(exitOK)
	if m := b.take(jobs, 1, nil)[0]; string(m.Body) != body || m.ID != "one" {
		t.Errorf("got %+v", m)
	}
}

func TestPubReadsUntidyLines(t *testing.T) {
	b := openBroker(t, memURL())
	b.feed("\ufeff{\"body\":\"a\"}\r\n\r\n  \n{\"body\":{\"n\": 1}}", "pub", "queue:jobs", "-k", "k").exits(exitOK)
	b.feed("\ufeffc\r\n\r\n\xffd", "pub", "queue:jobs", "-k", "k", "--lines").exits(exitOK)
	b.feed("\xff\xfee\x00\r\x00\n\x00", "pub", "queue:jobs", "-k", "k", "--lines").exits(exitOK)
	b.wantBacklog(jobs, 5)
	if got, want := b.ferry("sub", "queue:jobs", "--consume", "-n", "5", "--raw").exits(exitOK), "a\n{\"n\": 1}\nc\n\xffd\ne\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestPubNamesTheBadLine(t *testing.T) {
	const good = `{"body":"x"}` + "\n"
	for bad, cause := range map[string]string{
		`{"body":`:              "unexpected end",
		`{"\u001bbdy":"x"}`:     "unknown field",
		`{"body":"x","key":7}`:  `"key"`,
		`{"body":"x"} {"id":1}`: "one message a line",
		`{"body":"` + strings.Repeat("x", core.DefaultMaxBody+1) + `"}`: "max_body",
	} {
		b := openBroker(t, memURL())
		b.feed(good+"\n"+good+bad+"\n"+good, "pub", "queue:jobs").
			exits(exitUsage, "line 4: ", cause, "lines 1-3: published", "from line 4 on: not published")
		b.wantBacklog(jobs, 2)
	}
	b := openBroker(t, memURL())
	b.feed("hello\n", "pub", "queue:jobs").exits(exitUsage, "line 1: ", "--lines", "nothing was published")
	b.feed(`{"body":"x","priority":"high"}`, "pub", "queue:jobs").exits(exitUsage, "WithPriorities", "nothing was published")
}

func TestPubSendsAtOnceAndDropsALineCutByAnInterrupt(t *testing.T) {
	b := openBroker(t, memURL())
	in, typing, err := os.Pipe()
	must(t, err)
	defer in.Close()
	pub := launch(t, in, "pub", "queue:jobs", "--lines", "--url", b.url)
	fmt.Fprintln(typing, "first")
	b.take(jobs, 1, nil)

	pub.interrupt()
	fmt.Fprint(typing, "second\nthi")
	typing.Close()
	pub.exits(exitInterrupted, "lines 1-2: published", "from line 3 on: not published")
	b.wantBacklog(jobs, 1)
}

func TestSubWatchesATopicLive(t *testing.T) {
	onBuiltins(t, func(t *testing.T, b testBroker) {
		must(t, b.Declare(t.Context(), orders.Group("billing")))
		sub := b.ferry("sub", "topic:orders", "--subject", "eu.#", "--raw")
		sub.stderr.await(t, "watching live:orders")
		b.send(orders, &core.Message{Subject: "us.paid", Body: []byte("us")}, &core.Message{Subject: "eu.paid", Body: []byte("eu")})
		sub.stdout.await(t, "eu\n")
		sub.interrupt()
		if got := sub.exits(exitOK); got != "eu\n" {
			t.Errorf("got %q", got)
		}
		b.wantBacklog(orders.Group("billing"), 2)
	})
}

func TestSubJoinsAGroupWithItsFilter(t *testing.T) {
	b := openBroker(t, memURL())
	b.ferry("sub", "topic:orders:eu").exits(exitNotFound, "--create")
	b.ferry("sub", "topic:orders:eu", "--create", "--subject", "eu.#", "--idle", "10ms").exits(exitOK)
	b.send(orders, &core.Message{Subject: "us.paid", Body: []byte("us")}, &core.Message{Subject: "eu.paid", Body: []byte("eu")})
	b.ferry("sub", "topic:orders:eu", "--subject", "us.#").exits(exitInUse)
	if got := b.ferry("sub", "topic:orders:eu", "--raw", "-n", "1").exits(exitOK); got != "eu\n" {
		t.Errorf("got %q", got)
	}
	b.ferry("ls").exits(exitOK, "eu.#")
}

func TestSubTakesExactlyTheCountInKeyOrder(t *testing.T) {
	onBuiltins(t, func(t *testing.T, b testBroker) {
		b.send(jobs, numberedMessages(10, 1)...)
		got := strings.Fields(b.ferry("sub", "queue:jobs", "--consume", "--raw", "-n", "3").exits(exitOK))
		if !reflect.DeepEqual(got, []string{"0", "1", "2"}) {
			t.Errorf("got %q", got)
		}
		b.wantBacklog(jobs, 7)
	})
}

func TestAClosedPipeLosesNothing(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux tells what a pipe still holds")
	}
	url := fileURL(t)
	launch(t, strings.NewReader("a\nb\nc\n"), "pub", "queue:jobs", "--lines", "--url", url).exits(exitOK)

	sub := ferryProcess(t, "sub", "queue:jobs", "--consume", "--url", url)
	out, err := sub.StdoutPipe()
	must(t, err)
	must(t, sub.Start())
	// The write has succeeded, and most of it is never read.
	_, err = io.ReadFull(out, make([]byte, 1))
	must(t, errors.Join(err, out.Close()))
	if exit, ok := errors.AsType[*exec.ExitError](sub.Wait()); !ok || exit.ExitCode() != exitClosedPipe {
		t.Errorf("it ended with %v, want code %d", exit, exitClosedPipe)
	}
	for _, m := range openBroker(t, url).take(jobs, 3, nil) {
		if m.Attempt != 1 {
			t.Errorf("%q came back with attempt %d", m.Body, m.Attempt)
		}
	}
}
