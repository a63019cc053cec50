//go:build !race

// The suite's TestReconnect reads a slice that another goroutine appends to.

package watermill_test

import (
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	bridge "github.com/ferry/ferry/drivers/watermill"
)

func TestReconnect(t *testing.T) {
	for _, name := range chosenBackends() {
		if name != "mem" && name != "file" {
			t.Run(name, func(t *testing.T) { startBackend(t, name).testReconnect(t) })
		}
	}
}

func (b backend) testReconnect(t *testing.T) {
	// The suite restarts a broker by running a command, twice, and waits for neither.
	var restarting sync.Mutex
	restarts := 0
	control := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		restarting.Lock()
		defer restarting.Unlock()
		restarts++
		assert.NoError(t, b.restart(t.Context()))
	}))
	features := tests.Features{Persistent: true, RestartServiceCommand: []string{"curl", "-fsS", "--noproxy", "*", control.URL}}
	defer func() {
		control.Close()
		assert.Equal(t, 2, restarts)
	}()
	tests.TestReconnect(t, tests.TestContext{TestID: tests.NewTestID(), Features: features}, func(t *testing.T) (message.Publisher, message.Subscriber) {
		pub, sub := b.pubSub(t, bridge.PublisherConfig{}, bridge.SubscriberConfig{ConsumerGroup: "reconnect"})
		sub, err := message.MessageTransformSubscriberDecorator(holdLast())(sub)
		require.NoError(t, err)
		return pub, sub
	})
}

// holdLast delays the last message. The suite notes a message as sent only after
// Publish returns, and compares its lists as soon as the last is received.
func holdLast() func(*message.Message) {
	const messages = 10_000
	seen := map[string]bool{}
	return func(msg *message.Message) {
		if seen[msg.UUID] = true; len(seen) == messages {
			time.Sleep(3 * time.Second)
		}
	}
}
