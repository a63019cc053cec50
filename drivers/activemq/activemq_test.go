package activemq

import (
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/ferry/ferry/core/driver"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func openError(ctx context.Context, t *testing.T, url string) error {
	t.Helper()
	cfg, err := driver.ParseURL(url)
	if err != nil {
		return err
	}
	d, err := cfg.Open(ctx)
	if err == nil {
		d.Close(ctx)
		t.Fatalf("%s opened", url)
	}
	return err
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func TestBadURLsFailBeforeDialling(t *testing.T) {
	host := listen(t).Addr().String()
	for url, hint := range map[string]string{
		"activemq://" + host + "?idle_timeout=1ms": "idle_timeout",
		"activemq://" + host + "?heartbeat=5s":     "idle_timeout",
		"activemq://" + host + "/vhost":            "namespace",
		"activemq://:secret@" + host:               "needs a user",
	} {
		err := openError(t.Context(), t, url)
		if !errors.Is(err, driver.ErrInvalid) || !strings.Contains(err.Error(), hint) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v, want ErrInvalid with %q", url, err, hint)
		}
	}
}

func TestClosedPortSaysHowToTurnTheConnectorOn(t *testing.T) {
	l := listen(t)
	l.Close()
	err := openError(t.Context(), t, "activemq://"+l.Addr().String())
	if !strings.Contains(err.Error(), `uri="amqp://0.0.0.0:5672"`) || errors.Is(err, driver.ErrRefused) {
		t.Errorf("got %v, want a passing error that shows the connector", err)
	}
}

func TestOpenObeysItsContextOnASilentSocket(t *testing.T) {
	l := listen(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	closed := make(chan error, 1)
	go func() {
		peer, err := l.Accept()
		if err == nil {
			defer peer.Close()
			_, _ = peer.Read(make([]byte, 1))
			cancel()
			_ = peer.SetReadDeadline(time.Now().Add(time.Minute))
			_, err = io.Copy(io.Discard, peer)
		}
		closed <- err
	}()
	if err := openError(ctx, t, "activemq://"+l.Addr().String()); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	if err := <-closed; err != nil {
		t.Errorf("the socket was left open: %v", err)
	}
}
