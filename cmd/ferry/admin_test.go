package main

import (
	"context"
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	"github.com/ferry/ferry/cmd/ferry/internal/bench"
	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/rpc"
)

func TestMistakesAreExplained(t *testing.T) {
	b := openBroker(t, memURL())
	for line, want := range map[string]string{
		"sub orders":                       "topic:orders:billing",
		"sub":                              "name a topic",
		"pub topic:orders:billing x":       "cannot be published to",
		"pub queue:jobs a b --id x":        "one message",
		"pub queue:jobs a -H x":            "NAME=VALUE",
		"pub queue:" + hostile + " x":      `\x1b`,
		"sub topic:orders --consume":       "through a group",
		"sub queue:jobs --consume -n 0":    "positive",
		"sub queue:jobs --where a=1":       "topic or a group",
		"seek topic:orders:billing":        "earliest",
		"seek queue:jobs --earliest":       "only a group",
		"seek topic:a:b --time 01/02/2026": "zone",
		"dlq purg queue:jobs":              "unknown command",
		"dlq ls topic:orders":              "has dead letters",
		"bench --size 3":                   "--size",
		"verify --run nothing-like-it":     "no case matches",
		"bridge queue:jobs":                "no target",
		"bridge live:orders --to mem://":   "can miss",
		"lss":                              "unknown command",
		"ls --" + hostile:                  "unknown flag",
	} {
		b.ferry(strings.Split(line, " ")...).exits(exitUsage, want)
	}
	b.ferry("ls", "queue:absent").exits(exitNotFound)
	b.ferry("sub", "queue:absent").exits(exitNotFound)
}

func TestSecretsAreNotPrinted(t *testing.T) {
	const url = "nosuch://user:hunter2@host?token=hunter2"
	t.Setenv("FERRY_URL", url)
	for _, args := range [][]string{
		{"ls"}, {"ls", "--help"}, {"bench"}, {"verify"}, {url}, {"ls", url}, {"verify", url}, {"ls", "--config", url},
		{"sub", "queue:jobs", "--idle=" + url}, {"bridge", "queue:jobs", "--url", "mem://", "--to", url},
	} {
		i := launch(t, strings.NewReader(""), args...)
		<-i.code
		if all := i.stdout.String() + i.stderr.String(); all == "" || strings.Contains(all, "hunter2") {
			t.Errorf("%q said:\n%s", args, all)
		}
	}
}

func TestTheBrokerIsChosenInOrder(t *testing.T) {
	t.Chdir(t.TempDir())
	ferry := func(args ...string) *invocation { return launch(t, strings.NewReader(""), args...) }
	ferry("ls").exits(exitUsage, "FERRY_URL")

	url, other := memURL(), openBroker(t, memURL())
	prod := openBroker(t, url+"?namespace=prod")
	must(t, os.WriteFile("ferry.yaml", []byte("url: "+url+"\noptions: {namespace: prod}\ndeclare: [\"topic:orders:billing\"]\n"), 0o600))
	ferry("ls").exits(exitOK, "no queues or topics")
	ferry("plan").exits(exitOK, "billing")
	ferry("pub", "queue:jobs", "by the file").exits(exitOK)
	t.Setenv("FERRY_URL", url)
	ferry("pub", "queue:jobs", "by the file, which has that URL").exits(exitOK)
	t.Setenv("FERRY_URL", other.url)
	ferry("pub", "queue:jobs", "by the environment").exits(exitOK)
	ferry("pub", "queue:jobs", "by the flag", "--config", "ferry.yaml").exits(exitOK)
	ferry("pub", "queue:jobs", "by an unset variable", "--url", "").exits(exitUsage)
	prod.wantBacklog(jobs, 3)
	other.wantBacklog(jobs, 1)
}

func TestLs(t *testing.T) {
	b := openBroker(t, memURL())
	b.send(jobs, numberedMessages(3, 0)...)
	b.ferry("ls", "--json").exits(exitOK, `{"name":"queue:jobs","backlog":3,"consumers":0,"published":3,"shards":4,`)
	b.ferry("plan", "queue:mail", "--priorities", "--json").exits(exitOK, "high")
	launch(t, nil, "__complete", "sub", "--url", b.url, "q").exits(exitOK, "queue:jobs\n")
	launch(t, nil, "completion", "bash").exits(exitOK, "__start_ferry")

	var out strings.Builder
	cmd := newLsCommand()
	cmd.SetOut(&out)
	unknown := []core.Info{{Resource: jobs, Name: "queue:jobs", Backlog: -1, Consumers: -1, Published: -1}}
	must(t, errors.Join(printInfos(cmd, unknown, ""), cmd.Flags().Set("json", "true"), printInfos(cmd, unknown, "")))
	if got := out.String(); strings.Count(got, "unknown") != 3 || strings.Count(got, "null") != 3 {
		t.Errorf("unknown figures show as:\n%s", got)
	}
}

func TestDeadLetters(t *testing.T) {
	onBuiltins(t, func(t *testing.T, b testBroker) {
		dead := core.DeadLetters(jobs)
		b.send(jobs, numberedMessages(4, 0)...)
		b.take(jobs, 4, core.Permanent(errors.New("no stock"+hostile)))

		b.ferry("dlq", "ls").exits(exitOK, "dead:queue:jobs")
		b.ferry("dlq", "ls", "queue:jobs").exits(exitOK, `no stock\x1b`, "showed 4")
		b.ferry("dlq", "ls", "dead:queue:jobs", "--json").exits(exitOK, `"ferry-dead-attempts":"1"`)
		b.ferry("sub", "dead:queue:jobs").exits(exitOK, "no stock")
		b.feed("y\n", "dlq", "purge", "queue:jobs").exits(exitUsage, "4 dead letters", "--yes")
		b.feed("y\n", "dlq", "redrive", "queue:jobs").exits(exitUsage, "--yes")
		b.ferry("dlq", "redrive", "queue:jobs", "2", "absent").exits(exitNotFound)
		b.wantBacklog(dead, 4)

		b.ferry("dlq", "redrive", "queue:jobs", "2").exits(exitOK, "sent 1 dead letter back")
		if m := b.take(jobs, 1, nil)[0]; m.ID != "2" {
			t.Errorf("%q was redriven", m.ID)
		}
		b.ferry("dlq", "redrive", "queue:jobs", "--yes", "--json").exits(exitOK, `{"redriven":3}`)
		b.take(jobs, 3, core.Permanent(errors.New("again")))
		b.send(jobs, &core.Message{})
		b.ferry("dlq", "purge", "queue:jobs", "--yes").exits(exitOK, "discarded 3")
		b.wantBacklog(dead, 0)
		b.wantBacklog(jobs, 1)
	})
}

func TestSeek(t *testing.T) {
	onBuiltins(t, func(t *testing.T, b testBroker) {
		billing := orders.Group("billing")
		must(t, b.Declare(t.Context(), billing))
		b.send(orders, numberedMessages(3, 1)...)
		b.take(billing, 2, nil)
		b.ferry("seek", "topic:orders:billing", "--earliest").exits(exitUsage, "--yes")
		b.wantBacklog(billing, 1)

		var moved struct {
			Previous string `json:"previous_cursor"`
		}
		must(t, json.Unmarshal([]byte(b.ferry("seek", "topic:orders:billing", "--ago", "10m", "-y", "--json").exits(exitOK)), &moved))
		b.wantBacklog(billing, 3)
		b.ferry("seek", "topic:orders:billing", "--cursor", moved.Previous, "-y").exits(exitOK, "1 message waiting")

		_, err := b.Subscribe(t.Context(), billing)
		must(t, err)
		b.ferry("seek", "topic:orders:billing", "--earliest", "-y").exits(exitInUse)
	})
}

func TestCall(t *testing.T) {
	b := openBroker(t, memURL())
	echo := rpc.Serve(b, func(_ context.Context, m *core.Message) (*core.Message, error) {
		if len(m.Body) == 0 {
			return nil, rpc.Errorf("empty", "say something%s", hostile)
		}
		return &core.Message{Body: m.Body}, nil
	})
	router := core.NewRouter(b)
	for _, from := range []core.Source{jobs, orders.Group("a"), orders.Group("b")} {
		router.Handle(from, echo)
	}
	must(t, router.Start(t.Context()))

	b.ferry("call", "queue:jobs", "hi"+hostile).exits(exitOK, `hi\x1b`)
	if got := b.feed("\xffhi", "call", "queue:jobs", "--file", "-", "--raw").exits(exitOK); got != "\xffhi" {
		t.Errorf("got %q", got)
	}
	b.ferry("call", "queue:jobs").exits(exitNegative, "empty: say something")
	b.ferry("call", "queue:nobody", "--timeout", "20ms").exits(exitTimeout, "no reply")
	gather := b.ferry("call", "topic:orders", "hi", "--all", "--timeout", "1m")
	gather.stdout.await(t, "hi\nhi\n")
	gather.interrupt()
	gather.exits(exitInterrupted)
}

func TestVerify(t *testing.T) {
	const few = "^(order/through-retries|outbox/.*commit.*)$"
	launch(t, nil, "verify", "--url", "mem://", "--run", few).exits(exitOK, "RULE", " 0 failed, 0 not run")
	b := openBroker(t, fileURL(t))
	b.ferry("verify", "--run", few, "--json").exits(exitOK, `"rule":23,"status":"passed"`, `"left":[]`)
	b.ferry("verify", "--run", few, "--timeout", "1ns").exits(exitNegative, "failed: order/through-retries")
	b.ferry("verify", "--list").exits(exitOK, "inbox/")
}

func TestBench(t *testing.T) {
	onBuiltins(t, func(t *testing.T, b testBroker) {
		b.send(benchQueue, &core.Message{})
		var r bench.Result
		must(t, json.Unmarshal([]byte(b.ferry("bench", "-n", "1001", "--keys", "50", "--json").exits(exitOK)), &r))
		if r.Missing != 0 || r.Repeats != 0 || r.Deliver.P50 <= 0 || r.Deliver.P50 > r.Deliver.Max || r.Publish.PerSecond <= 0 {
			t.Errorf("got %+v, %+v, %+v", r, r.Publish, r.Deliver)
		}
		paced := b.ferry("bench", "-n", "20", "--rate", "1000", "--batch", "1")
		if paced.exits(exitOK, "P99", "0 missing"); strings.Contains(paced.stderr.String(), "left") {
			t.Error(paced.stderr.String())
		}
		b.wantBacklog(benchQueue, 1)
	})
}

func TestScratchNamespaceIsRemoved(t *testing.T) {
	conn := connection{url: memURL() + "?namespace=prod&shards=2", log: loggerOf(newRootCommand())}
	namespace, err := conn.enterScratch()
	must(t, err)
	if !strings.HasPrefix(namespace, "prod-bench-") {
		t.Errorf("the namespace is %q", namespace)
	}
	launch(t, nil, "pub", "queue:bench", "x", "--url", conn.url).exits(exitOK)
	must(t, conn.removeScratch(t.Context()))
	launch(t, nil, "ls", "--url", conn.url).exits(exitOK, "no queues or topics")
}
