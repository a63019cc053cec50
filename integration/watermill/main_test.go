// Package watermill_test runs Watermill's own suite through the bridge, and Ferry
// beside services on watermill-kafka and watermill-amqp.
package watermill_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/core"
	_ "github.com/ferry/ferry/drivers/all"
	"github.com/ferry/ferry/integration/brokers"
)

// started holds the containers, which the tests share. They ask for one before
// they go parallel.
var started = map[string]*brokers.Broker{}

func TestMain(m *testing.M) {
	log.SetOutput(io.Discard) // Watermill's suite logs each read.
	code := m.Run()
	for _, b := range started {
		if err := b.Close(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			code = 1
		}
	}
	os.Exit(code)
}

func broker(t *testing.T, name string) *brokers.Broker {
	if started[name] == nil {
		b, err := brokers.Start(context.Background(), name, brokers.WithoutProxy())
		require.NoError(t, err)
		started[name] = b
	}
	return started[name]
}

// open returns a bus that is closed when the test ends.
func open(t *testing.T, url string) *core.Bus {
	errorsOnly := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError}))
	bus, err := core.Open(t.Context(), url, core.WithLogger(errorsOnly))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, bus.Close(context.Background())) })
	return bus
}

// closing returns a function that takes a constructor's results, and closes the
// first when the test ends.
func closing[T io.Closer](c T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		require.NoError(t, err)
		t.Cleanup(func() { assert.NoError(t, c.Close()) })
		return c
	}
}

func unique(name string) string { return name + "-" + strings.ToLower(core.NewID()) }
