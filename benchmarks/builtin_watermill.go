package main

import (
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
)

// goChannels are Watermill in memory. Which tuning is faster depends on the machine.
func goChannels(middleware func() []message.HandlerMiddleware) []contender {
	variant := func(name string, config gochannel.Config) contender {
		return contender{family: watermillFamily, variant: name, open: func(s *session) client {
			pubSub := closing(s, gochannel.NewGoChannel(config, quiet))
			var mws []message.HandlerMiddleware
			if middleware != nil {
				mws = middleware()
			}
			return client{publish: watermillSender(s, pubSub), consume: func(handle func([]byte)) {
				if config == (gochannel.Config{}) {
					watermillRouter(s, pubSub, watermillHandler(handle), mws...)
				} else {
					watermillLoop(s, pubSub, 1, watermillHandler(handle), mws...)
				}
			}}
		}}
	}
	return []contender{
		variant("defaults", gochannel.Config{}),
		variant("buffered, no Router", gochannel.Config{OutputChannelBuffer: 1024}),
		variant("blocking, no Router", gochannel.Config{OutputChannelBuffer: 1024, BlockPublishUntilSubscriberAck: true}),
	}
}

func watermillMiddleware() []message.HandlerMiddleware {
	dedup := &middleware.Deduplicator{
		KeyFactory: func(m *message.Message) (string, error) { return m.UUID, nil },
		Repository: must(middleware.NewMapExpiringKeyRepository(time.Minute)),
		Timeout:    time.Minute,
	}
	return []message.HandlerMiddleware{middleware.CorrelationID, dedup.Middleware, middleware.Retry{MaxRetries: 2, InitialInterval: time.Second}.Middleware}
}

func goChannelRPC(tuned bool) opener {
	return func(s *session) client {
		if !tuned {
			pubSub := closing(s, gochannel.NewGoChannel(gochannel.Config{}, quiet))
			serve := func(h message.NoPublishHandlerFunc) { watermillRouter(s, pubSub, h) }
			return watermillRPC{requests: pubSub, replies: pubSub, listener: pubSub, serve: serve}.client(s)
		}
		// With two, a caller that subscribes does not lock the requests.
		config := gochannel.Config{OutputChannelBuffer: 1}
		requests, replies := closing(s, gochannel.NewGoChannel(config, quiet)), closing(s, gochannel.NewGoChannel(config, quiet))
		serve := func(h message.NoPublishHandlerFunc) { watermillLoop(s, requests, 1, h) }
		return watermillRPC{requests: requests, replies: replies, listener: replies, topicPerCall: true, serve: serve}.client(s)
	}
}
