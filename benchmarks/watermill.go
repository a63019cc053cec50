package main

import (
	"context"
	"slices"
	"strconv"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/components/requestreply"
	"github.com/ThreeDotsLabs/watermill/message"
)

var quiet = watermill.NopLogger{}

const keyHeader = "key"

// watermillMessage has a number for its ID, which is cheaper than the customary UUID.
func (s shape) watermillMessage(seq int) *message.Message {
	m := message.NewMessage(strconv.Itoa(seq), newBody(seq))
	for _, h := range headers {
		m.Metadata.Set(h[0], h[1])
	}
	if s.keyed {
		m.Metadata.Set(keyHeader, s.key(seq))
	}
	return m
}

func watermillSender(s *session, p message.Publisher) sender {
	return sending(s.watermillMessage, func(msgs []*message.Message) error { return p.Publish(s.name, msgs...) })
}

func watermillHandler(handle func([]byte)) message.NoPublishHandlerFunc {
	return func(m *message.Message) error {
		handle(m.Payload)
		return nil
	}
}

// watermillRouter consumes in the usual way.
func watermillRouter(s *session, sub message.Subscriber, h message.NoPublishHandlerFunc, mws ...message.HandlerMiddleware) {
	router := must(message.NewRouter(message.RouterConfig{}, quiet))
	router.AddMiddleware(mws...)
	router.AddConsumerHandler("handler", s.name, sub, h)
	runWatermill(s, router)
}

func runWatermill(s *session, r interface {
	Run(context.Context) error
	Running() chan struct{}
}) {
	s.spawn(1, func() error { return r.Run(s.ctx) })
	select {
	case <-r.Running():
	case <-s.ctx.Done():
		check(context.Cause(s.ctx))
	}
}

// watermillLoop reads a subscription itself, which saves the Router's goroutine for each message.
func watermillLoop(s *session, sub message.Subscriber, workers int, h message.NoPublishHandlerFunc, mws ...message.HandlerMiddleware) {
	handler := func(m *message.Message) ([]*message.Message, error) { return nil, h(m) }
	for _, mw := range slices.Backward(mws) {
		handler = mw(handler)
	}
	receiving(s, workers, must(sub.Subscribe(s.ctx, s.name)), func(m *message.Message) error {
		_, err := handler(m)
		m.Ack()
		return err
	})
}

// watermillRPC is the requestreply component, with bytes in place of the JSON of its CQRS layer.
type watermillRPC struct {
	requests, replies message.Publisher
	listener          message.Subscriber
	// topicPerCall spares each caller the replies to the others.
	topicPerCall bool
	serve        func(message.NoPublishHandlerFunc)
}

func (w watermillRPC) client(s *session) client {
	replyTopic := func(id requestreply.OperationID) (string, error) {
		if w.topicPerCall {
			return s.name + "_" + string(id), nil
		}
		return s.name + "_replies", nil
	}
	backend := must(requestreply.NewPubSubBackend[[]byte](requestreply.PubSubBackendConfig{
		Publisher:              w.replies,
		SubscriberConstructor:  func(requestreply.PubSubBackendSubscribeParams) (message.Subscriber, error) { return w.listener, nil },
		GeneratePublishTopic:   func(p requestreply.PubSubBackendPublishParams) (string, error) { return replyTopic(p.OperationID) },
		GenerateSubscribeTopic: func(p requestreply.PubSubBackendSubscribeParams) (string, error) { return replyTopic(p.OperationID) },
	}, plainReplies{}))
	w.serve(func(m *message.Message) error {
		return backend.OnCommandProcessed(s.ctx, requestreply.BackendOnCommandProcessedParams[[]byte]{CommandMessage: m, HandlerResult: m.Payload})
	})
	var commands requestreply.CommandBus = plainCommands{w.requests, s.name}
	return client{call: calling(s.watermillMessage, func(m *message.Message) ([]byte, error) {
		reply, err := requestreply.SendWithReply[[]byte](s.ctx, commands, backend, m)
		if err != nil {
			return nil, err
		}
		return reply.HandlerResult, reply.Error
	})}
}

type plainCommands struct {
	publisher message.Publisher
	topic     string
}

func (c plainCommands) SendWithModifiedMessage(_ context.Context, command any, modify func(*message.Message) error) error {
	m := command.(*message.Message)
	if err := modify(m); err != nil {
		return err
	}
	return c.publisher.Publish(c.topic, m)
}

type plainReplies struct{}

func (plainReplies) MarshalReply(p requestreply.BackendOnCommandProcessedParams[[]byte]) (*message.Message, error) {
	return message.NewMessage(p.CommandMessage.UUID, p.HandlerResult), nil
}

func (plainReplies) UnmarshalReply(m *message.Message) (requestreply.Reply[[]byte], error) {
	return requestreply.Reply[[]byte]{HandlerResult: m.Payload}, nil
}
