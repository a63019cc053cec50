package rpc_test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/rpc"
)

func TestEachCallGetsItsOwnReply(t *testing.T) {
	f := setUp(t)
	f.serve(echo)
	clients := []*rpc.Client{f.client, f.newClient()}
	var wg sync.WaitGroup
	for caller := range 32 {
		wg.Go(func() {
			for i := range 50 {
				req := &core.Message{ID: "same", CorrelationID: "same", Body: fmt.Append(nil, caller, i)}
				reply, err := clients[caller%2].Call(t.Context(), service, req)
				if err != nil || string(reply.Body) != string(req.Body) {
					t.Errorf("sent %s, got %v, %v", req.Body, reply, err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestTheDeadlineReachesTheServer(t *testing.T) {
	inBubble(t, func(f *fixture) {
		left := make(chan time.Duration, 1)
		router := f.serve(func(ctx context.Context, _ *core.Message) (*core.Message, error) {
			deadline, _ := ctx.Deadline()
			left <- time.Until(deadline)
			<-ctx.Done()
			return nil, ctx.Err()
		})
		check := func(ctx context.Context, client *rpc.Client, req *core.Message, want time.Duration) {
			start := time.Now()
			_, err := client.Call(ctx, service, req)
			if got := <-left; !errors.Is(err, context.DeadlineExceeded) || got != want || time.Since(start) != want {
				f.Errorf("%v after %v, and the server had %v; want %v", err, time.Since(start), got, want)
			}
		}
		check(f.Context(), f.client, &core.Message{}, rpc.DefaultTimeout)
		check(f.Context(), f.newClient(rpc.WithTimeout(time.Second)), &core.Message{}, time.Second)
		check(f.Context(), f.client, &core.Message{ExpiresAt: time.Now().Add(2 * time.Second)}, 2*time.Second)
		ctx, cancel := context.WithTimeout(f.Context(), time.Hour)
		defer cancel()
		check(ctx, f.client, &core.Message{}, time.Hour)
		synctest.Wait()
		if stats := router.Stats(service); stats.Retried != 0 || stats.DeadLettered != 0 {
			f.Errorf("got %+v", stats)
		}
	})
}

func TestTheCallersCorrelationIDIsKept(t *testing.T) {
	f := setUp(t)
	f.serve(func(ctx context.Context, m *core.Message) (*core.Message, error) {
		return &core.Message{Body: fmt.Appendln(nil, m.CorrelationID, core.CorrelationIDFrom(ctx), m.Headers)}, nil
	})
	ctx := core.WithCorrelationID(t.Context(), "ambient")
	for own, want := range map[string]string{"own": "own", "": "ambient"} {
		req := &core.Message{CorrelationID: own, Headers: map[string]string{"h": "1"}}
		before := req.Clone()
		reply, err := f.client.Call(ctx, service, req)
		f.must(err)
		if got := string(reply.Body); got != want+" "+want+" map[h:1]\n" || reply.CorrelationID != want {
			t.Errorf("the server saw %q and the reply has %q; want %s", got, reply.CorrelationID, want)
		}
		if !reflect.DeepEqual(req, before) {
			t.Errorf("the request became %+v", req)
		}
	}
}

func TestBadRequests(t *testing.T) {
	f := setUp(t)
	for req, want := range map[*core.Message]error{
		nil: core.ErrInvalid,
		{Body: make([]byte, core.DefaultMaxBody+1)}: core.ErrTooLarge,
		{CorrelationID: strings.Repeat("x", 256)}:   core.ErrTooLarge,
		{ExpiresAt: time.Now().Add(-time.Second)}:   context.DeadlineExceeded,
	} {
		if _, err := f.client.Call(t.Context(), service, req); !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
	}
	if _, err := rpc.NewClient(t.Context(), f.bus, rpc.WithTimeout(0)); !errors.Is(err, core.ErrInvalid) {
		t.Errorf("got %v", err)
	}
}

func TestClosingFailsCallsAtOnce(t *testing.T) {
	for _, closeBus := range []bool{false, true} {
		inBubble(t, func(f *fixture) {
			errs, start := make(chan error, 3), time.Now()
			go func() { _, err := f.call(); errs <- err }()
			go func() {
				for _, err := range f.client.Gather(f.Context(), core.Topic("all"), &core.Message{}) {
					errs <- err
				}
			}()
			synctest.Wait()
			if closeBus {
				f.must(f.bus.Close(f.Context()))
			} else {
				f.must(f.client.Close(f.Context()))
			}
			_, err := f.call()
			for _, err := range []error{err, <-errs, <-errs} {
				if !errors.Is(err, core.ErrClosed) || time.Since(start) > time.Second {
					f.Errorf("%v after %v", err, time.Since(start))
				}
			}
			f.must(f.client.Close(f.Context()))
		})
	}
}

// afterRequest holds back or changes the outcome of each request's publish.
func afterRequest(outcome func(context.Context) error) core.Option {
	return core.WithPublishMiddleware(func(next core.PublishFunc) core.PublishFunc {
		return func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
			if err := next(ctx, to, msgs...); err != nil || to != service {
				return err
			}
			return outcome(ctx)
		}
	})
}

func TestClosingFailsACallThatIsStillPublishing(t *testing.T) {
	inBubble(t, func(f *fixture) {
		time.AfterFunc(time.Second, func() { _ = f.client.Close(f.Context()) })
		if _, err := f.call(); !errors.Is(err, core.ErrClosed) {
			f.Errorf("got %v", err)
		}
	}, afterRequest(func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }))
}

func TestAReplyMayOvertakeTheConfirmation(t *testing.T) {
	for _, confirmation := range []error{nil, errors.New("unknown")} {
		inBubble(t, func(f *fixture) {
			f.serve(echo)
			start := time.Now()
			if _, err := f.call(); err != nil || time.Since(start) != time.Second {
				f.Errorf("%v after %v", err, time.Since(start))
			}
		}, afterRequest(func(ctx context.Context) error {
			if time.Sleep(time.Second); ctx.Err() != nil {
				t.Error("the reply aborted the publish")
			}
			return confirmation
		}))
	}
}

func TestAPlainServerMayAnswerLateOrTwice(t *testing.T) {
	inBubble(t, func(f *fixture) {
		f.handle(service, func(ctx context.Context, m *core.Message) error {
			if string(m.Body) == "slow" {
				time.Sleep(rpc.DefaultTimeout + time.Second)
			}
			time.Sleep(2 * time.Second)
			reply := &core.Message{CorrelationID: m.CorrelationID, Body: m.Body}
			return f.bus.Publish(ctx, core.ReplyTo(m.ReplyTo), &core.Message{CorrelationID: "stray"}, reply, reply)
		})
		if _, err := f.client.Call(f.Context(), service, &core.Message{Body: []byte("slow")}); !errors.Is(err, context.DeadlineExceeded) {
			f.Errorf("got %v", err)
		}
		for _, body := range []string{"a", "b", "c"} {
			if reply, err := f.client.Call(f.Context(), service, &core.Message{Body: []byte(body)}); err != nil || string(reply.Body) != body {
				f.Errorf("sent %s, got %v, %v", body, reply, err)
			}
		}
	})
}

func TestGatherYieldsEachServerOnceAsItAnswers(t *testing.T) {
	inBubble(t, func(f *fixture) {
		topic := core.Topic("quotes")
		after := func(d time.Duration, err error) core.Handler {
			return rpc.Serve(f.bus, func(_ context.Context, m *core.Message) (*core.Message, error) {
				time.Sleep(d)
				return m, err
			})
		}
		live, twice := after(time.Second, nil), after(2*time.Second, nil)
		f.handle(topic.Live(), live)
		f.handle(topic.Live(), live)
		f.handle(topic.Group("twice"), func(ctx context.Context, m *core.Message) error { return errors.Join(twice(ctx, m), twice(ctx, m)) })
		f.handle(topic.Group("failing"), after(3*time.Second, rpc.Errorf("closed", "")))
		f.handle(topic.Group("late"), after(rpc.DefaultTimeout+time.Second, nil))

		var got []string
		start := time.Now()
		for _, err := range f.client.Gather(f.Context(), topic, &core.Message{}) {
			got = append(got, time.Since(start).String()+string(rpc.CodeOf(err)))
		}
		if want := []string{"1s", "1s", "2s", "3sclosed"}; !slices.Equal(got, want) || time.Since(start) != rpc.DefaultTimeout {
			f.Errorf("got %v in %v, want %v", got, time.Since(start), want)
		}
	})
}

func TestASlowGatherHoldsUpNoCallAndLosesNoReply(t *testing.T) {
	inBubble(t, func(f *fixture) {
		topic := core.Topic("quotes")
		f.serve(echo)
		for i := range 5 {
			f.handle(topic.Group(fmt.Sprint(i)), rpc.Serve(f.bus, echo))
		}
		replies := 0
		for _, err := range f.client.Gather(f.Context(), topic, &core.Message{}) {
			f.must(err)
			replies++
			time.Sleep(time.Minute)
			_, err = f.call()
			f.must(err)
		}
		if replies != 5 {
			f.Errorf("got %d replies", replies)
		}
	})
}

func BenchmarkCall(b *testing.B) {
	for _, callers := range []int{1, 64} {
		b.Run(fmt.Sprint("callers=", callers), func(b *testing.B) {
			f := setUp(b)
			f.serve(echo)
			req := &core.Message{Headers: map[string]string{"a": "1", "b": "2", "c": "3"}, Body: make([]byte, 256)}
			b.ReportAllocs()
			b.ResetTimer()
			var wg sync.WaitGroup
			for caller := range callers {
				wg.Go(func() {
					for i := caller; i < b.N; i += callers {
						if _, err := f.client.Call(context.Background(), service, req); err != nil {
							b.Error(err)
							return
						}
					}
				})
			}
			wg.Wait()
		})
	}
}
