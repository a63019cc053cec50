package main

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
)

func TestBridgeKeepsEveryField(t *testing.T) {
	from, to := openBroker(t, memURL()), openBroker(t, fileURL(t))
	must(t, from.Declare(t.Context(), jobs.WithPriorities()))
	want := append(awkwardMessages(), &core.Message{ID: "urgent", Priority: core.High, Time: time.Now()})
	from.send(jobs, want...)
	from.ferry("bridge", "queue:jobs", "--to", to.url).exits(exitUsage, "7 waiting", "--yes")
	from.ferry("bridge", "queue:jobs", "--to", to.url, "-y", "-n", "7", "--json").exits(exitOK, `{"moved":7}`)
	from.wantBacklog(jobs, 0)
	wantSameMessages(t, to.take(jobs, len(want), nil), want)
}

func TestBridgeRefusesToLoseOrLoop(t *testing.T) {
	from, to := openBroker(t, fileURL(t)), openBroker(t, fileURL(t))
	billing := orders.Group("billing")
	must(t, from.Declare(t.Context(), billing))
	from.send(orders, numberedMessages(2, 0)...)
	bridge := func(url string, more ...string) *invocation {
		return from.ferry(append([]string{"bridge", "topic:orders:billing", "-y", "-n", "2", "--to", url}, more...)...)
	}
	bridge("mem://").exits(exitUsage, "lost")
	bridge(to.url, "topic:orders").exits(exitUsage, "no group")
	bridge(from.url).exits(exitUsage, "its own messages")
	bridge(from.url+"/.").exits(exitUsage, "its own messages")
	bridge(to.url+"?max_body=1").exits(exitOK, "moved 2")
	to.wantBacklog(billing, 2)

	from.send(orders, &core.Message{ID: "big", Body: []byte("too long")})
	bridge(to.url+"?max_body=1").exits(exitUsage, `message "big"`, "still at the source")
	from.wantBacklog(billing, 1)
	from.wantBacklog(core.DeadLetters(billing), 0)
}

// wantKeyOrder wants all of numberedMessages(n, keys), none first seen ahead of
// an earlier one of its key.
func wantKeyOrder(t *testing.T, got []*core.Message, n, keys int) {
	t.Helper()
	seen := map[int]bool{}
	for _, m := range got {
		i, err := strconv.Atoi(m.ID)
		must(t, err)
		if seen[i] = true; i >= keys && !seen[i-keys] {
			t.Fatalf("message %d came before %d", i, i-keys)
		}
	}
	if len(seen) != n {
		t.Errorf("%d of %d messages arrived", len(seen), n)
	}
}

func TestBridgeWaitsOutTheTarget(t *testing.T) {
	const n, keys = 40, 4
	// A full queue makes each publish time out.
	from, to := openBroker(t, memURL()), openBroker(t, memURL()+"?max_bytes=65536")
	from.send(jobs, numberedMessages(n, keys)...)
	to.send(copies, &core.Message{Body: make([]byte, 100_000)})

	bridge := from.ferry("bridge", "queue:jobs", "queue:copies", "-y", "--to", to.url+"&publish_timeout=20ms", "-n", strconv.Itoa(n))
	bridge.stderr.await(t, "trying again")
	must(t, to.Purge(t.Context(), copies))
	bridge.exits(exitOK, "moved 40")
	wantKeyOrder(t, to.take(copies, n, nil), n, keys)
	from.wantBacklog(jobs, 0)
	from.wantBacklog(core.DeadLetters(jobs), 0)
}

func TestBridgeLosesNothingWhenKilled(t *testing.T) {
	const n, keys = 2000, 4
	fromURL, toURL := fileURL(t), fileURL(t)
	// Each store is closed again, since a child process cannot share it.
	backlog := func(url string) int {
		b := openBroker(t, url)
		info, err := b.Inspect(t.Context(), jobs)
		must(t, errors.Join(err, b.Close(t.Context())))
		return int(info.Backlog)
	}
	from := openBroker(t, fromURL)
	from.send(jobs, numberedMessages(n, keys)...)
	must(t, from.Close(t.Context()))

	midway := 0
	for wait, left := time.Millisecond, n; left > 0; wait += wait/2 + 10*time.Millisecond {
		var stderr transcript
		bridge := ferryProcess(t, "bridge", "queue:jobs", "-y", "--url", fromURL, "--to", toURL)
		bridge.Stderr = &stderr
		must(t, bridge.Start())
		stderr.await(t, "moving messages")
		// Any moment will do, so this is not a wait for something.
		time.Sleep(wait)
		must(t, bridge.Process.Signal(os.Kill))
		if err := bridge.Wait(); err == nil || strings.Contains(stderr.String(), "ferry: ") {
			t.Fatalf("it ended by itself (%v):\n%s", err, &stderr)
		}
		if left = backlog(fromURL); left > 0 && backlog(toURL) > 0 {
			midway++
		}
	}
	if midway == 0 {
		t.Error("no kill came in the middle of the work")
	}
	stored := backlog(toURL)
	t.Logf("%d kills midway made %d repeats", midway, stored-n)
	wantKeyOrder(t, openBroker(t, toURL).take(jobs, stored, nil), n, keys)
}
