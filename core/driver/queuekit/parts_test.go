package queuekit

import (
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ferry/ferry/core/driver"
)

func TestAcksGoByCountTimeAndClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sent := make(chan []uint64, 10)
		acks := NewAcks(3, func(receipts []uint64) { sent <- slices.Clone(receipts) })
		want := func(after time.Duration, receipts ...uint64) {
			t.Helper()
			start := time.Now()
			if got := <-sent; !slices.Equal(got, receipts) || time.Since(start) != after {
				t.Errorf("got %v after %v, want %v after %v", got, time.Since(start), receipts, after)
			}
		}
		for _, receipt := range []uint64{5, 2, 9} {
			acks.Ack(receipt)
			synctest.Wait()
		}
		want(0, 5, 2, 9)
		acks.Ack(1)
		want(ackDelay, 1)
		acks.Ack(7)
		acks.Close()
		want(0, 7)
	})
}

func TestFetchTakesWhatIsAtHandUpToAMegabyte(t *testing.T) {
	from, into := make(chan driver.Delivery, 5), make([]driver.Delivery, 10)
	for i := range uint64(5) {
		from <- driver.Delivery{Record: &driver.Record{Body: make([]byte, 400<<10)}, Receipt: i}
	}
	for _, want := range []struct{ n, first int }{{3, 0}, {2, 3}} {
		if n, err := Fetch(t.Context(), from, into); n != want.n || err != nil || into[0].Receipt != uint64(want.first) {
			t.Errorf("got %d from receipt %d (%v), want %+v", n, into[0].Receipt, err, want)
		}
	}
}

func TestText(t *testing.T) {
	for want, value := range map[string]any{
		"":                         nil,
		"\xff":                     []byte{0xff},
		"true":                     true,
		"-7":                       int8(-7),
		"18446744073709551615":     uint64(math.MaxUint64),
		"0.1":                      float32(0.1),
		"1000000000000000000000":   1e21,
		"NaN":                      math.NaN(),
		"2001-09-09T01:46:40.005Z": time.UnixMilli(1e12 + 5).In(time.FixedZone("", 3600)),
		`[1,"a",null,"+Inf"]`:      []any{1, []byte("a"), nil, math.Inf(1)},
		`{"1":[2.5],"b":{}}`:       map[any]any{"b": map[string]any{}, 1: []float64{2.5}},
	} {
		if got := Text(value, nil); got != want {
			t.Errorf("Text(%#v) = %q, want %q", value, got, want)
		}
	}
}

type testConn struct {
	host           string
	broken, closed bool
}

func (c *testConn) Broken() bool                { return c.broken }
func (c *testConn) Close(context.Context) error { c.closed = true; return nil }

func TestRedialer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		down, hanging := errors.New("down"), errors.New("hanging")
		state, dials := map[string]error{"a": down, "b": hanging}, ""
		r := NewRedialer([]string{"a", "b", "c"}, func(ctx context.Context, host string) (*testConn, error) {
			if dials += host; errors.Is(state[host], hanging) {
				<-ctx.Done()
				return nil, ctx.Err()
			}
			return &testConn{host: host}, state[host]
		})
		get := func(limit time.Duration, wantDials string, wantErr error) *testConn {
			t.Helper()
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			dials = ""
			conn, err := r.Get(ctx)
			if dials != wantDials || !errors.Is(err, wantErr) {
				t.Fatalf("dialled %q with %v, want %q with %v", dials, err, wantDials, wantErr)
			}
			return conn
		}
		get(time.Second, "ab", context.DeadlineExceeded)
		first := get(time.Second, "c", nil)
		if get(time.Second, "", nil) != first {
			t.Error("a working connection was replaced")
		}

		first.broken, state["c"] = true, down
		get(time.Minute, "cab", down)
		state["c"] = driver.Refused(errors.New("wrong password"))
		get(time.Minute, "c", driver.ErrRefused)
		state["a"] = nil
		second := get(time.Minute, "a", nil)
		if err := r.Close(t.Context()); err != nil || !first.closed || !second.closed {
			t.Errorf("closed: %v and %v (%v)", first.closed, second.closed, err)
		}
	})
}
