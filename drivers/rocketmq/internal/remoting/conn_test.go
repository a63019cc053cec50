package remoting

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// piped runs a test of the transport alone, which plays the other end itself.
func piped(t *testing.T, test func(t *testing.T, c *Conn, far net.Conn)) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer far.Close()
		c, err := Dialer{Connect: func(context.Context, string) (net.Conn, error) { return near, nil }}.Dial(t.Context(), "far")
		if err != nil {
			t.Fatal(err)
		}
		defer c.Close()
		test(t, c, far)
	})
}

func next(t *testing.T, far net.Conn) *frame {
	f, err := readFrame(far)
	if err != nil {
		t.Error(err)
	}
	return f
}

func answer(t *testing.T, far net.Conn, request *frame, response frame) {
	response.Opaque, response.Flag = request.Opaque, flagResponse
	if _, err := far.Write(response.head()); err != nil {
		t.Error(err)
	}
}

func TestAnswersFindTheirCalls(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, far net.Conn) {
		receipts := []Receipt{c.Send(Queue{}, nil, []byte("0")), c.Send(Queue{}, nil, []byte("1"))}
		first, second := next(t, far), next(t, far)
		for _, request := range []*frame{second, first} {
			answer(t, far, request, frame{Fields: fields{"queueOffset": string(request.body)}})
		}
		for i, r := range receipts {
			if offset, err := r.Wait(t.Context()); err != nil || offset != int64(i) {
				t.Errorf("call %d got %d, %v", i, offset, err)
			}
		}
	})
}

func TestStalledSocket(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, _ net.Conn) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		began := time.Now()
		if err := c.Ping(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(began) != time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
		// Nobody waits any more, and the connection must still be given up.
		<-c.Alive().Done()
		if err := c.Ping(t.Context()); !errors.Is(err, errSilent) || !errors.Is(err, driver.ErrNotSent) {
			t.Errorf("got %v", err)
		}
	})
}

func TestOutcomesOfASend(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, far net.Conn) {
		for code, want := range map[int]string{10: "unknown", 11: "unknown", 12: "unknown", 1: "unknown",
			2: "not sent", 17: "not sent", 13: "refused", 16: "refused"} {
			receipt := c.Send(Queue{}, nil, []byte("m"))
			answer(t, far, next(t, far), frame{Code: code, Remark: "\x1b[2J", Fields: fields{"queueOffset": "1"}})
			_, err := receipt.Wait(t.Context())
			got := "unknown"
			switch {
			case err == nil:
				got = "stored"
			case errors.Is(err, driver.ErrRefused):
				got = "refused"
			case errors.Is(err, driver.ErrNotSent):
				got = "not sent"
			}
			if got != want || strings.Contains(err.Error(), "\x1b") {
				t.Errorf("code %d: %s (%q), want %s", code, got, err, want)
			}
		}
		receipt := c.Send(Queue{}, nil, []byte("m"))
		next(t, far)
		far.Close()
		if _, err := receipt.Wait(t.Context()); err == nil || errors.Is(err, driver.ErrNotSent) {
			t.Errorf("a cut after the request: got %v, want an unknown outcome", err)
		}
	})
}

func TestPollLooksAgain(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, far net.Conn) {
		go func() {
			next(t, far) // held, and overlooked
			for end := range 2 {
				n := strconv.Itoa(end)
				answer(t, far, next(t, far), frame{Code: codePullAgain, Fields: fields{"nextBeginOffset": n, "minOffset": "0", "maxOffset": n}})
			}
		}()
		began := time.Now()
		if page, err := c.Poll(t.Context(), Pull{}); err != nil || page.Next != 1 || time.Since(began) > time.Second {
			t.Errorf("got %+v, %v after %v", page, err, time.Since(began))
		}
	})
}

func TestAnotherProtocol(t *testing.T) {
	piped(t, func(t *testing.T, c *Conn, far net.Conn) {
		go far.Write([]byte("HTTP/1.1 400 Bad Request\r\n\r\n")) //nolint:errcheck // The other end hangs up.
		if err := c.Ping(t.Context()); !errors.Is(err, errMalformed) {
			t.Errorf("got %v", err)
		}
	})
}
