package rocketmq

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/integration/brokers"
)

// brokerLockTime is how long each of these would take if it waited for the broker.
const brokerLockTime = time.Minute

const shared = core.Queue("shared")

// onEveryShard returns one message for each shard, in their order.
func onEveryShard(shards int) []*core.Message {
	msgs := make([]*core.Message, shards)
	for n, left := 0, shards; left > 0; n++ {
		key := strconv.Itoa(n)
		if shard := driver.ShardOf(key, shards); msgs[shard] == nil {
			msgs[shard] = &core.Message{Key: key, Body: []byte(key)}
			left--
		}
	}
	return msgs
}

func timed(t *testing.T, what string, wait func()) {
	t.Helper()
	began := time.Now()
	wait()
	took := time.Since(began).Round(time.Millisecond)
	if t.Logf("%s: %v", what, took); took > brokerLockTime*3/4 {
		t.Errorf("%s took %v, as if it had waited for the broker's lock to expire", what, took)
	}
}

func TestHandOverOnJoinAndLeave(t *testing.T) {
	t.Parallel()
	url, ctx := scratch(backend.Broker(t)), testContext(t)
	bus, other := open(t, url), open(t, url)
	first := subscribe(t, bus, shared)
	must(t, bus.Publish(ctx, shared, onEveryShard(4)...))
	take(t, first, 4)

	// What the first member gets from here on, it acks.
	byFirst := make(chan *core.Message, 10_000)
	go func() {
		for d, err := first.Receive(ctx); err == nil; d, err = first.Receive(ctx) {
			byFirst <- d.Message
			d.Ack()
		}
	}()
	var second *core.Subscription
	timed(t, "join", func() {
		second = subscribe(t, other, shared)
		until(t, "the second member to get a message", func() bool {
			must(t, bus.Publish(ctx, shared, onEveryShard(4)...))
			return second.Stats().Held > 0
		})
	})
	timed(t, "leave", func() {
		must(t, second.Close(ctx))
		last := onEveryShard(4)
		for _, m := range last {
			m.Subject = "last"
		}
		must(t, bus.Publish(ctx, shared, last...))
		for left := len(last); left > 0; {
			select {
			case m := <-byFirst:
				if m.Subject == "last" {
					left--
				}
			case <-ctx.Done():
				t.Fatalf("%d shards did not come back", left)
			}
		}
	})
}

// member holds every shard of a queue, and says so and when it loses them.
func member(j job) (outcome, error) {
	ctx := context.Background()
	bus, err := core.Open(ctx, j.URL)
	if err != nil {
		return outcome{}, err
	}
	sub, err := bus.Subscribe(ctx, shared)
	var d *core.Delivery
	for i := 0; i < j.Count && err == nil; i++ {
		d, err = sub.Receive(ctx)
	}
	if err != nil {
		return outcome{}, err
	}
	fmt.Println("holding")
	<-d.Context().Done()
	fmt.Println("lost")
	return outcome{}, nil
}

// A stopped process keeps its connection, so the broker goes on listing it.
func TestHandOverFromADeadMember(t *testing.T) {
	t.Parallel()
	b := backend.Broker(t)
	for name, signal := range map[string]os.Signal{"killed": syscall.SIGKILL, "silent": syscall.SIGSTOP} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			url, ctx := scratch(b), testContext(t)
			bus := open(t, url)
			must(t, bus.Publish(ctx, shared, onEveryShard(4)...))

			cmd, err := child(ctx, "member", job{NameServer: b.Addr(brokers.Plain), URL: url, Count: 4})
			must(t, err)
			stdout, err := cmd.StdoutPipe()
			must(t, err)
			must(t, cmd.Start())
			defer func() { _, _ = cmd.Process.Kill(), cmd.Wait() }()
			lines := bufio.NewScanner(stdout)
			expect := func(want string) {
				if !lines.Scan() || lines.Text() != want {
					t.Fatalf("the member said %q, want %q", lines.Text(), want)
				}
			}
			expect("holding")

			// The successor never saw the member alive.
			must(t, cmd.Process.Signal(signal))
			began := time.Now()
			timed(t, name, func() { take(t, subscribe(t, bus, shared), 4) })
			if took := time.Since(began); took < 10*time.Second {
				t.Errorf("the queues moved after %v, within the member's lease", took)
			}
			if signal == syscall.SIGSTOP {
				must(t, cmd.Process.Signal(syscall.SIGCONT))
				expect("lost")
			}
		})
	}
}

// A process knows that its own last member has stopped, so it waits for no lease.
func TestHandOverToItselfAfterACut(t *testing.T) {
	b, ctx := backend.Broker(t), testContext(t)
	bus := open(t, scratch(b, "session_timeout=50s"))
	sub := subscribe(t, bus, shared)
	must(t, bus.Publish(ctx, shared, text("m")))
	held, err := sub.Receive(ctx)
	must(t, err)
	b.Proxy.Cut()
	b.Proxy.Restore()
	timed(t, "cut", func() {
		<-held.Context().Done()
		take(t, sub, 1)
	})
}
