package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/middleware"
	"github.com/ferry/ferry/rpc"
)

func TestFailuresComeBackAtOnceAndAreNotRetried(t *testing.T) {
	for name, test := range map[string]struct {
		reply *core.Message
		err   error
		code  rpc.Code
		text  string
	}{
		"plain":       {err: errors.New("boom"), code: rpc.CodeUnknown, text: "boom"},
		"coded":       {err: fmt.Errorf("wrapped: %w", rpc.Errorf("sold_out", "no tea")), code: "sold_out", text: "no tea"},
		"permanent":   {err: core.Permanent(errors.New("boom")), code: rpc.CodeUnknown, text: "boom"},
		"long":        {err: errors.New(strings.Repeat("é", core.DefaultMaxBody)), code: rpc.CodeUnknown, text: "éé"},
		"panic":       {code: rpc.CodeInternal, text: "panic: oops"},
		"large reply": {reply: &core.Message{Body: make([]byte, core.DefaultMaxBody+1)}, code: rpc.CodeTooLarge, text: "reply"},
		"bad reply":   {reply: &core.Message{Headers: map[string]string{"ferry-x": ""}}, code: rpc.CodeInternal, text: "ferry-x"},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(f *fixture) {
				var calls atomic.Int64
				f.serve(func(context.Context, *core.Message) (*core.Message, error) {
					if calls.Add(1); name == "panic" {
						panic("oops")
					}
					return test.reply, test.err
				})
				start := time.Now()
				_, err := f.call()
				if rpc.CodeOf(err) != test.code || !strings.Contains(err.Error(), test.text) || time.Since(start) > 0 {
					f.Errorf("%.99v after %v", err, time.Since(start))
				}
				if errors.Is(err, core.ErrTooLarge) != (test.code == rpc.CodeTooLarge) {
					f.Errorf("%.99v is wrong about ErrTooLarge", err)
				}
				if time.Sleep(time.Minute); calls.Load() != 1 {
					f.Errorf("served %d times", calls.Load())
				}
			})
		})
	}
}

func TestAServersOwnTimeoutIsReported(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.handle(service, middleware.Timeout(time.Second)(rpc.Serve(f.bus, func(ctx context.Context, _ *core.Message) (*core.Message, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})))
		if _, err := f.call(); rpc.CodeOf(err) != rpc.CodeDeadlineExceeded || !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("got %v", err)
		}
	})
}

func TestARequestStaysUntilItsReplyIsSent(t *testing.T) {
	inBubble(t, func(f *fixture) {
		var served, sends atomic.Int64
		flaky := core.PublishFunc(func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
			if sends.Add(1) == 1 {
				return errors.New("cut")
			}
			return f.bus.Publish(ctx, to, msgs...)
		})
		f.handle(service, rpc.Serve(flaky, func(context.Context, *core.Message) (*core.Message, error) {
			if served.Add(1) == 1 {
				return nil, core.Postpone(time.Second)
			}
			return nil, nil
		}))
		if _, err := f.call(); err != nil || served.Load() != 3 {
			f.Errorf("%v, served %d times", err, served.Load())
		}
	})
}

func TestAnotherServerTakesWhatAShutdownCancelled(t *testing.T) {
	inBubble(t, func(f *fixture) {
		stuck := f.serve(func(ctx context.Context, _ *core.Message) (*core.Message, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		result := make(chan error)
		go func() { _, err := f.call(); result <- err }()
		synctest.Wait()
		ctx, cancel := context.WithTimeout(f.Context(), time.Second)
		defer cancel()
		if err := stuck.Shutdown(ctx); err == nil {
			f.Error("the shutdown finished in time")
		}
		f.serve(echo)
		f.must(<-result)
	})
}

func TestPlainRequests(t *testing.T) {
	inBubble(t, func(f *fixture) {
		router := f.serve(echo)
		inbox, dead := f.subscribe(core.Inbox()), f.subscribe(core.DeadLetters(service))
		for own, want := range map[string]string{"c-1": "c-1", "": "id-1"} {
			f.must(f.bus.Publish(f.Context(), service, &core.Message{ID: "id-1", CorrelationID: own, ReplyTo: inbox.ReplyAddress()}))
			if reply := f.receive(inbox); reply.CorrelationID != want || reply.ReplyTo != "" {
				f.Errorf("got %+v, want correlation ID %s", reply, want)
			}
		}

		f.must(f.bus.Publish(f.Context(), service, &core.Message{}))
		if letter, _ := core.DeadLetterOf(f.receive(dead)); !strings.Contains(letter.Reason, "no reply address") {
			f.Errorf("got %+v", letter)
		}

		gone := inbox.ReplyAddress()
		f.must(inbox.Close(f.Context()))
		f.must(f.bus.Publish(f.Context(), service, &core.Message{ReplyTo: gone}))
		time.Sleep(time.Hour)
		if stats := router.Stats(service); stats.Retried != 0 || stats.DeadLettered != 1 {
			f.Errorf("got %+v", stats)
		}
	})
}

func TestMethodsReportWhatDoesNotFit(t *testing.T) {
	f := setUp(t)
	f.handle(service, rpc.Method[int, any]{}.Serve(f.bus, func(_ context.Context, n int) (any, error) {
		return []any{"text", func() {}}[n], nil
	}))
	call := func(req any) error {
		_, err := rpc.Method[any, int]{To: service}.Call(t.Context(), f.client, req)
		return err
	}
	if err := call(func() {}); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("a request that does not encode: %v", err)
	}
	if err := call("text"); rpc.CodeOf(err) != rpc.CodeInvalidArgument {
		t.Errorf("a request that does not decode: %v", err)
	}
	if err := call(1); rpc.CodeOf(err) != rpc.CodeInternal {
		t.Errorf("a reply that does not encode: %v", err)
	}
	if err := call(0); err == nil || !strings.Contains(err.Error(), "decoding the reply") {
		t.Errorf("a reply that does not decode: %v", err)
	}
}
