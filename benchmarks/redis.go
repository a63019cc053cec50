package main

import (
	"context"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/middleware/dedup"
	"github.com/ferry/ferry/middleware/dedup/redisstore"
)

// redisRetention is short so that the keys of a run leave by themselves.
const redisRetention = 5 * time.Minute

func redisSuite() suite {
	const roundTrips = "two round trips"
	through := func(dedup func(*session, *redis.Client) core.Middleware) opener {
		return ferry{url: inMemory, extend: func(s *session) ([]core.Option, []core.Middleware) {
			return nil, []core.Middleware{dedup(s, closing(s, redis.NewClient(must(redis.ParseURL(s.url)))))}
		}}.open
	}
	return suite{broker: brokers.Redis, cases: []benchmark{{
		name: "redis/dedup", about: "Messages flow through mem:// to 16 handlers. The peer is middleware that sends a SET to claim each, and another to finish it.",
		load:       flowing(1, 1),
		contenders: []contender{{family: ferryFamily, open: through(ferryDedup)}, {family: roundTrips, open: through(plainDedup)}},
		targets:    targets(target(2, roundTrips)),
	}}}
}

func ferryDedup(_ *session, conn *redis.Client) core.Middleware {
	return dedup.New(redisstore.New(conn), dedup.WithRetention(redisRetention))
}

func plainDedup(s *session, conn *redis.Client) core.Middleware {
	return func(next core.Handler) core.Handler {
		return func(ctx context.Context, m *core.Message) error {
			key := s.name + ":" + m.ID
			if claimed, err := conn.SetNX(ctx, key, "claimed", patience).Result(); !claimed {
				return err
			}
			if err := next(ctx, m); err != nil {
				return err
			}
			return conn.Set(ctx, key, "done", redisRetention).Err()
		}
	}
}
