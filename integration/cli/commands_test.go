package cli_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/rpc"
)

const jobs = core.Queue("jobs")

// The exit codes that are wanted here.
const (
	exitUsage    = 2
	exitNotFound = 3
	exitTimeout  = 5
)

func testQueue(u user) {
	const lines = `{"id":"a","key":"k","time":"2026-01-31T09:30:00.000Z","headers":{"h":"é"},"body":"\u001b[2J"}
{"id":"b","key":"k","subject":"eu.paid","time":"2026-01-31T09:30:01.000Z","body_base64":"/wA="}
`
	u.exits(exitNotFound, "", "sub", "queue:jobs")
	u.exits(exitUsage, lines+"not JSON\n", "pub", "queue:jobs")
	u.says(`\x1b[2J`, "sub", "queue:jobs")
	u.awaitBacklog("queue:jobs", 2)
	got := u.run("sub", "queue:jobs", "--consume", "--count", "2", "--json")
	if got = strings.ReplaceAll(got, `"attempt":1,`, ""); got != lines {
		u.Errorf("got\n%swant\n%s", got, lines)
	}
	u.awaitBacklog("queue:jobs", 0)
}

func testTopic(u user) {
	const group = "topic:orders:billing"
	must(u.T, u.bus.Declare(u.ctx, core.Topic("orders").Group("billing")))
	var seen strings.Builder
	watcher := u.start("watching", &seen, "sub", "topic:orders", "--subject", "eu.#", "--count", "1", "--raw")
	u.run("pub", "topic:orders", "first", "--key", "k", "--subject", "us.paid")
	u.run("pub", "topic:orders", "second", "--key", "k", "--subject", "eu.paid")
	if err := watcher.Wait(); err != nil || seen.String() != "second\n" {
		u.Errorf("the watcher saw %q: %v", &seen, err)
	}
	u.says(group, "ls")
	u.says("first\nsecond\n", "sub", group, "--count", "2", "--raw")
	if !u.bus.Capabilities().Replay {
		u.exits(exitUsage, "", "seek", group, "--earliest", "--yes")
		return
	}
	u.says("2 messages waiting", "seek", group, "--earliest", "--yes")
	u.says("first\nsecond\n", "sub", group, "--count", "2", "--raw")
}

func testDeadLetters(u user) {
	u.exits(0, `{"id":"a","body":"one"}`+"\n"+`{"id":"b","body":"two"}`, "pub", "queue:jobs")
	sub, err := u.bus.Subscribe(u.ctx, jobs)
	must(u.T, err)
	for range 2 {
		d, err := sub.Receive(u.ctx)
		must(u.T, err)
		d.Fail(core.Permanent(errors.New("no stock")))
	}
	must(u.T, sub.Drain(u.ctx))

	u.awaitBacklog("dead:queue:jobs", 2)
	u.says("dead:queue:jobs", "dlq", "ls")
	u.says("no stock", "dlq", "ls", "queue:jobs")
	u.says("sent 1 dead letter", "dlq", "redrive", "queue:jobs", "b")
	u.says("two\n", "sub", "queue:jobs", "--consume", "--count", "1", "--raw")
	u.exits(exitUsage, "", "dlq", "purge", "queue:jobs")
	u.says(`"id":"a"`, "dlq", "ls", "queue:jobs", "--json")
	u.run("dlq", "purge", "queue:jobs", "--yes")
	if left := u.run("dlq", "ls", "queue:jobs", "--json"); left != "" {
		u.Errorf("the purge left %s", left)
	}
}

func testCall(u user) {
	router := core.NewRouter(u.bus)
	router.Handle(jobs, rpc.Serve(u.bus, func(_ context.Context, m *core.Message) (*core.Message, error) {
		return &core.Message{Body: append([]byte("hello, "), m.Body...)}, nil
	}))
	must(u.T, router.Start(u.ctx))
	u.says("hello, world", "call", "queue:jobs", "world", "--timeout", "2m")
	u.exits(exitTimeout, "", "call", "queue:nobody", "--timeout", "200ms")
}

func testOperatorTools(u user) {
	u.says("billing", "plan", "topic:orders:billing")
	if made := u.run("ls", "--json"); made != "" {
		u.Errorf("plan created %s", made)
	}
	u.says("0 missing", "bench", "--count", "500", "--keys", "10")
	u.Log(u.run("verify", "--run", *verifyCases))
}

func testKilledBridge(from, to user) {
	const n, keys = 400, 4
	var lines strings.Builder
	for i := range n {
		fmt.Fprintf(&lines, `{"id":"%d","key":"%d","body":""}`+"\n", i, i%keys)
	}
	from.exits(0, lines.String(), "pub", "queue:jobs")
	sub, err := to.bus.Subscribe(to.ctx, jobs)
	must(to.T, err)
	// A repeat is allowed. A key's first arrivals must be whole and in order.
	arrived, next := 0, map[string]int{}
	await := func(count int) {
		for arrived < count {
			d, err := sub.Receive(to.ctx)
			must(to.T, err)
			id, err := strconv.Atoi(d.ID)
			must(to.T, err)
			if turn := id / keys; turn > next[d.Key] {
				to.Fatalf("message %d overtook another of its key, or that was lost", id)
			} else if turn == next[d.Key] {
				next[d.Key]++
				arrived++
			}
			d.Ack()
		}
	}

	bridge := from.start("moving", nil, "bridge", "queue:jobs", "--to", to.proxiedURL, "--yes")
	await(n / 20)
	// What it is sending now never arrives.
	to.proxy.Stall()
	must(to.T, bridge.Process.Kill())
	_ = bridge.Wait() // It was killed.
	to.proxy.Cut()
	to.proxy.Restore()

	bridge = from.start("moving", nil, "bridge", "queue:jobs", "--to", to.url, "--yes")
	await(n)
	must(to.T, bridge.Process.Signal(os.Interrupt))
	must(to.T, bridge.Wait())
	from.awaitBacklog("queue:jobs", 0)
}
