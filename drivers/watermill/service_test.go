package watermill_test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/components/cqrs"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"

	"github.com/ferry/ferry/core/ferrytest"
	bridge "github.com/ferry/ferry/drivers/watermill"
)

// newSubscriber is the constructor that a service changes.
type newSubscriber func(consumerGroup string) message.Subscriber

// onBoth runs a service that knows only Watermill, first on Watermill's own Pub/Sub.
func onBoth(t *testing.T, service func(rig, message.Publisher, newSubscriber)) {
	// Not under synctest, whose clock stands still while a router waits for a mutex.
	t.Run("gochannel", func(t *testing.T) {
		r := rig{T: t}
		pubSub := r.goChannel()
		service(r, pubSub, func(string) message.Subscriber { return pubSub })
	})
	t.Run("ferry", func(t *testing.T) {
		r := rig{t, ferrytest.New(t)}
		service(r, r.publisher(bridge.PublisherConfig{}), func(group string) message.Subscriber {
			return r.subscriber(bridge.SubscriberConfig{ConsumerGroup: group})
		})
	})
}

func (r rig) start(router *message.Router) {
	stopped := make(chan error, 1)
	go func() { stopped <- router.Run(context.Background()) }()
	select {
	case <-router.Running():
	case err := <-stopped:
		r.Fatal(err)
	}
	r.Cleanup(func() {
		r.must(router.Close())
		r.must(<-stopped)
	})
}

func TestRouter(t *testing.T) {
	onBoth(t, func(r rig, pub message.Publisher, subscriber newSubscriber) {
		router := message.NewDefaultRouter(nil)
		router.AddMiddleware(middleware.CorrelationID, middleware.Timeout(time.Minute), middleware.Recoverer)
		var failed atomic.Bool
		router.AddHandler("bill", "orders", subscriber("bill"), "invoices", pub, func(msg *message.Message) ([]*message.Message, error) {
			if !failed.Swap(true) {
				return nil, errBroken
			}
			return []*message.Message{message.NewMessageWithContext(msg.Context(), "invoice-"+msg.UUID, msg.Payload)}, nil
		})
		mailed := make(chan string, 1)
		router.AddConsumerHandler("mail", "invoices", subscriber("mail"), func(msg *message.Message) error {
			mailed <- msg.UUID + " " + string(msg.Payload) + " " + middleware.MessageCorrelationID(msg)
			return nil
		})
		r.start(router)

		order := message.NewMessage("1", []byte("tea"))
		middleware.SetCorrelationID("trace", order)
		r.must(pub.Publish("orders", order))
		if got := <-mailed; got != "invoice-1 tea trace" {
			r.Errorf("got %q", got)
		}
	})
}

type (
	BookRoom   struct{ Room string }
	RoomBooked struct{ Room string }
)

func TestCQRS(t *testing.T) {
	onBoth(t, func(r rig, pub message.Publisher, subscriber newSubscriber) {
		router, marshaler := message.NewDefaultRouter(nil), cqrs.JSONMarshaler{}
		commandBus, err := cqrs.NewCommandBusWithConfig(pub, cqrs.CommandBusConfig{
			Marshaler:            marshaler,
			GeneratePublishTopic: func(p cqrs.CommandBusGeneratePublishTopicParams) (string, error) { return p.CommandName, nil },
		})
		r.must(err)
		eventBus, err := cqrs.NewEventBusWithConfig(pub, cqrs.EventBusConfig{
			Marshaler:            marshaler,
			GeneratePublishTopic: func(p cqrs.GenerateEventPublishTopicParams) (string, error) { return p.EventName, nil },
		})
		r.must(err)
		commands, err := cqrs.NewCommandProcessorWithConfig(router, cqrs.CommandProcessorConfig{
			Marshaler:              marshaler,
			GenerateSubscribeTopic: func(p cqrs.CommandProcessorGenerateSubscribeTopicParams) (string, error) { return p.CommandName, nil },
			SubscriberConstructor: func(p cqrs.CommandProcessorSubscriberConstructorParams) (message.Subscriber, error) {
				return subscriber(p.HandlerName), nil
			},
		})
		r.must(err)
		events, err := cqrs.NewEventProcessorWithConfig(router, cqrs.EventProcessorConfig{
			Marshaler:              marshaler,
			GenerateSubscribeTopic: func(p cqrs.EventProcessorGenerateSubscribeTopicParams) (string, error) { return p.EventName, nil },
			SubscriberConstructor: func(p cqrs.EventProcessorSubscriberConstructorParams) (message.Subscriber, error) {
				return subscriber(p.HandlerName), nil
			},
		})
		r.must(err)

		r.must(commands.AddHandlers(cqrs.NewCommandHandler("book", func(ctx context.Context, c *BookRoom) error {
			return eventBus.Publish(ctx, &RoomBooked{c.Room})
		})))
		done := make(chan string, 4)
		for _, name := range []string{"bill", "clean"} {
			r.must(events.AddHandlers(cqrs.NewEventHandler(name, func(_ context.Context, e *RoomBooked) error {
				done <- name + " " + e.Room
				return nil
			})))
		}
		r.start(router)

		r.must(commandBus.Send(r.Context(), &BookRoom{"1"}))
		r.must(commandBus.Send(r.Context(), &BookRoom{"2"}))
		got := []string{<-done, <-done, <-done, <-done}
		if slices.Sort(got); !slices.Equal(got, []string{"bill 1", "bill 2", "clean 1", "clean 2"}) {
			r.Errorf("got %q", got)
		}
	})
}
