package redisstore

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ferry/ferry/internal/regroup"
)

// A command runs a script on a key, or, with no script, sets it if it is free.
type command struct {
	script     *redis.Script
	key, value string
	millis     int64

	reply *redis.Cmd
	found string
}

func (c *command) queue(ctx context.Context, pipe redis.Pipeliner) {
	if c.script == nil {
		c.reply = redis.NewCmd(ctx, "set", c.key, c.value, "nx", "get", "px", c.millis)
		_ = pipe.Process(ctx, c.reply) // It only queues.
		return
	}
	c.reply = c.script.EvalSha(ctx, pipe, []string{c.key}, c.value, c.millis)
}

// A call is one caller's commands.
type call struct {
	ctx      context.Context
	commands []command
}

// A batch is the calls that share a round trip.
type batch struct {
	calls    []call
	answered chan struct{}
}

// batcher has one round trip in flight at a time, and makes the next of whatever
// arrived meanwhile. Its goroutine lives only while there is work.
type batcher struct {
	client redis.UniversalClient
	calls  regroup.Calls

	mu      sync.Mutex
	next    *batch
	running bool
}

// do fills in what each command found.
func (b *batcher) do(ctx context.Context, commands []command) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case <-b.join(call{ctx, commands}):
	case <-ctx.Done():
		return ctx.Err()
	}
	for i := range commands {
		c := &commands[i]
		if c.reply == nil {
			return ctx.Err()
		}
		var err error
		if c.found, err = c.reply.Text(); err != nil && !errors.Is(err, redis.Nil) {
			return err
		}
	}
	return nil
}

func (b *batcher) join(c call) (answered <-chan struct{}) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.next == nil {
		b.next = &batch{answered: make(chan struct{})}
	}
	b.next.calls = append(b.next.calls, c)
	b.calls.Add()
	if !b.running {
		b.running = true
		go b.run()
	}
	return b.next.answered
}

func (b *batcher) run() {
	for current := b.take(); current != nil; current = b.take() {
		began := time.Now()
		b.send(current.calls)
		calls := b.calls.Count()
		close(current.answered)
		b.calls.Await(calls+uint64(len(current.calls)), time.Since(began))
	}
}

func (b *batcher) take() (current *batch) {
	b.mu.Lock()
	defer b.mu.Unlock()
	current, b.next, b.running = b.next, nil, b.next != nil
	return current
}

// send is bounded by the client's timeouts, since no one caller may cancel it.
func (b *batcher) send(calls []call) {
	ctx, pipe := context.Background(), b.client.Pipeline()
	sent := make([]*command, 0, len(calls))
	for _, c := range calls {
		if c.ctx.Err() != nil {
			continue
		}
		for i := range c.commands {
			c.commands[i].queue(ctx, pipe)
			sent = append(sent, &c.commands[i])
		}
	}
	exec(ctx, pipe)

	// A server forgets its scripts when it restarts, and learns them by running them.
	for _, c := range sent {
		if err := c.reply.Err(); c.script != nil && err != nil && (errors.Is(err, redis.ErrNoScript) || redis.HasErrorPrefix(err, "NOSCRIPT")) {
			c.reply = c.script.Eval(ctx, pipe, []string{c.key}, c.value, c.millis)
		}
	}
	exec(ctx, pipe)
}

// exec leaves every command with a reply or an error.
func exec(ctx context.Context, pipe redis.Pipeliner) {
	replies, err := pipe.Exec(ctx)
	if err == nil || errors.Is(err, redis.Nil) {
		return
	}
	for _, reply := range replies {
		if reply.(*redis.Cmd).Val() == nil {
			reply.SetErr(cmp.Or(reply.Err(), err))
		}
	}
}
