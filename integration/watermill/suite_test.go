package watermill_test

import (
	"cmp"
	"context"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/tests"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/drivers/builtin/server"
	bridge "github.com/ferry/ferry/drivers/watermill"
)

// backendsVariable names the backends for Watermill's suite, or is "all".
const backendsVariable = "FERRY_WATERMILL"

func chosenBackends() []string {
	chosen := cmp.Or(os.Getenv(backendsVariable), "mem file ferry kafka")
	if chosen == "all" {
		chosen = "mem file ferry kafka rabbitmq rocketmq activemq"
	}
	return strings.Fields(chosen)
}

// A backend has a restart if it runs apart from its clients.
type backend struct {
	url     string
	restart func(context.Context) error
}

func startBackend(t *testing.T, name string) backend {
	switch name {
	case "mem":
		return backend{url: "mem://" + unique("watermill")}
	case "file":
		return backend{url: "file://" + t.TempDir()}
	case "ferry":
		return startServer(t)
	}
	b := broker(t, name)
	return backend{b.URL, b.Restart}
}

func startServer(t *testing.T) backend {
	options := server.Options{Dir: t.TempDir(), Address: "127.0.0.1:0"}
	s, err := server.Start(t.Context(), options)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Shutdown(context.Background())) })
	options.Address = s.Addr().String()
	return backend{"ferry://" + options.Address, func(ctx context.Context) error {
		if err := s.Shutdown(ctx); err != nil {
			return err
		}
		next, err := server.Start(ctx, options)
		if err == nil {
			s = next
		}
		return err
	}}
}

// pubSub gives each of the suite's Pub/Subs a bus of its own, as separate services have.
func (b backend) pubSub(t *testing.T, pub bridge.PublisherConfig, sub bridge.SubscriberConfig) (message.Publisher, message.Subscriber) {
	bus := open(t, b.url)
	return closing(bridge.NewPublisher(bus, pub))(t), closing(bridge.NewSubscriber(bus, sub))(t)
}

func (b backend) runSuite(t *testing.T, features tests.Features, pub bridge.PublisherConfig, options ...core.SubscribeOption) {
	inGroup := func(t *testing.T, group string) (message.Publisher, message.Subscriber) {
		return b.pubSub(t, pub, bridge.SubscriberConfig{ConsumerGroup: group, Options: options})
	}
	// On Kafka, one name for all would make every test share each rebalance.
	tests.TestPubSub(t, features, func(t *testing.T) (message.Publisher, message.Subscriber) {
		return inGroup(t, t.Name()[strings.LastIndex(t.Name(), "/")+1:])
	}, inGroup)
}

// Of the suite's flags, ExactlyOnceDelivery and ContextPreserved stay off, since
// delivery is at least once and a context does not cross a broker.
func TestSuite(t *testing.T) {
	for _, name := range chosenBackends() {
		t.Run(name, func(t *testing.T) {
			b := startBackend(t, name)
			t.Run("keyed", func(t *testing.T) {
				// The suite expects order among messages with one payload.
				byPayload := func(_ string, msg *message.Message) (string, error) { return string(msg.Payload), nil }
				// It nacks one key 300 times in a row.
				quickly := core.Redelivery(core.Backoff{Attempts: core.Forever, Initial: 5 * time.Millisecond, Max: 5 * time.Millisecond})
				b.runSuite(t, tests.Features{ConsumerGroups: true, Persistent: true, GuaranteedOrder: true}, bridge.PublisherConfig{Key: byPayload}, quickly)
			})
			// A second pass on a container takes too long for a run that did not ask for it.
			if started[name] == nil || os.Getenv(backendsVariable) != "" {
				t.Run("defaults", func(t *testing.T) {
					b.runSuite(t, tests.Features{ConsumerGroups: true, Persistent: true}, bridge.PublisherConfig{})
				})
			}
			if open(t, b.url).Capabilities().Replay {
				t.Run("replay", b.testReplay)
			}
		})
	}
}

// testReplay needs a new group for each subscriber, where the other cases need one for all.
func (b backend) testReplay(t *testing.T) {
	tc := tests.TestContext{TestID: tests.NewTestID(), Features: tests.Features{Persistent: true, NewSubscriberReceivesOldMessages: true}}
	tests.TestNewSubscriberReceivesOldMessages(t, tc, func(t *testing.T) (message.Publisher, message.Subscriber) {
		return b.pubSub(t, bridge.PublisherConfig{}, bridge.SubscriberConfig{
			ConsumerGroup: unique("new"), Options: []core.SubscribeOption{core.StartAt(core.Earliest())},
		})
	})
}
