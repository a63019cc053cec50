package main

import (
	"context"
	"time"

	wmsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/components/forwarder"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
	"github.com/ferry/ferry/middleware/outbox"
	"github.com/ferry/ferry/middleware/outbox/pgxdb"
)

const outboxCallers = 16

func postgresSuite() suite {
	commit := func(name, about string, callers, batch int) benchmark {
		return benchmark{
			name: name, about: about + " A relay takes them to a broker in memory, and the clock stops at the handler. By default, Watermill polls once a second. The limits have no relay: inserts into Ferry's table, and into one with no index.",
			load: flowing(callers, batch),
			contenders: []contender{
				{family: ferryFamily, open: openOutbox},
				{family: watermillFamily, variant: "defaults", open: watermillOutbox(0, 0)},
				{family: watermillFamily, variant: "tuned", open: watermillOutbox(5*time.Millisecond, 1000)},
				{family: "Ferry's inserts alone", open: openInserts},
				{family: "commits alone", open: openCommits},
			},
			targets: targets(target(3, watermillFamily)),
		}
	}
	return suite{broker: brokers.Postgres, cases: []benchmark{
		commit("postgres/outbox-"+byCallers(outboxCallers), "Each transaction commits one message.", outboxCallers, 1),
		commit("postgres/outbox-"+byLoad(1, 100), "One caller commits 100 messages in each transaction.", 1, 100),
	}}
}

// openSchema returns a pool whose tables are in a schema of the session's own.
func openSchema(s *session) *pgxpool.Pool {
	config := must(pgxpool.ParseConfig(s.url))
	config.MaxConns = outboxCallers + 4
	config.ConnConfig.RuntimeParams["search_path"] = s.name
	pool := must(pgxpool.NewWithConfig(s.ctx, config))
	s.onClose(pool.Close)
	must(pool.Exec(s.ctx, "CREATE SCHEMA "+s.name))
	s.removing(func(ctx context.Context) error {
		_, err := pool.Exec(ctx, "DROP SCHEMA "+s.name+" CASCADE")
		return err
	})
	// Connecting is not to be measured.
	for range config.MaxConns {
		defer must(pool.Acquire(s.ctx)).Release()
	}
	return pool
}

// newOutbox returns what commits messages to it too.
func newOutbox(s *session, route ferryRoute) (*outbox.Outbox[pgx.Tx], func([]*core.Message) error) {
	pool := openSchema(s)
	box := must(outbox.New(s.ctx, pgxdb.New(pool), route.bus))
	return box, func(msgs []*core.Message) error {
		return pgx.BeginFunc(s.ctx, pool, func(tx pgx.Tx) error { return box.In(tx).Publish(s.ctx, route.to, msgs...) })
	}
}

func openOutbox(s *session) client {
	f := ferry{url: inMemory}
	route := f.connect(s)
	box, commit := newOutbox(s, route)
	s.spawn(1, func() error { return box.Relay(s.ctx) })
	return client{consume: f.client(s, route).consume, publish: sending(s.ferryMessage, commit)}
}

func openInserts(s *session) client {
	_, commit := newOutbox(s, ferry{url: inMemory}.connect(s))
	return withoutRelay(s.ferryMessage, commit, func(m *core.Message) []byte { return m.Body })
}

// withoutRelay calls the handler itself, after each commit.
func withoutRelay[M any](build func(seq int) M, commit func([]M) error, body func(M) []byte) client {
	var handler func([]byte)
	return client{consume: func(handle func([]byte)) { handler = handle }, publish: sending(build, func(msgs []M) error {
		if err := commit(msgs); err != nil {
			return err
		}
		for _, m := range msgs {
			handler(body(m))
		}
		return nil
	})}
}

// openCommits only inserts into a table with no index.
func openCommits(s *session) client {
	pool := openSchema(s)
	must(pool.Exec(s.ctx, "CREATE TABLE records (record BYTEA)"))
	return withoutRelay(newRecord, func(records [][]byte) error {
		return pgx.BeginFunc(s.ctx, pool, func(tx pgx.Tx) error {
			_, err := tx.Exec(s.ctx, "INSERT INTO records SELECT unnest($1::BYTEA[])", records)
			return err
		})
	}, func(record []byte) []byte { return record[:bodySize] })
}

// watermillOutbox takes zero for a default.
func watermillOutbox(pollInterval time.Duration, batch int) opener {
	const table = "outbox"
	return func(s *session) client {
		pool, schema := openSchema(s), wmsql.DefaultPostgreSQLSchema{SubscribeBatchSize: batch}
		subscriber := closing(s, must(wmsql.NewSubscriber(wmsql.BeginnerFromPgx(pool), wmsql.SubscriberConfig{
			SchemaAdapter: schema, OffsetsAdapter: wmsql.DefaultPostgreSQLOffsetsAdapter{}, PollInterval: pollInterval,
		}, quiet)))
		check(subscriber.SubscribeInitialize(table))
		pubSub := closing(s, gochannel.NewGoChannel(gochannel.Config{OutputChannelBuffer: 1024}, quiet))
		runWatermill(s, must(forwarder.NewForwarder(subscriber, pubSub, quiet, forwarder.Config{ForwarderTopic: table})))
		return client{
			consume: func(handle func([]byte)) { watermillLoop(s, pubSub, 1, watermillHandler(handle)) },
			publish: sending(s.watermillMessage, func(msgs []*message.Message) error {
				return pgx.BeginFunc(s.ctx, pool, func(tx pgx.Tx) error {
					publisher, err := wmsql.NewPublisher(wmsql.TxFromPgx(tx), wmsql.PublisherConfig{SchemaAdapter: schema}, quiet)
					if err != nil {
						return err
					}
					return forwarder.NewPublisher(publisher, forwarder.PublisherConfig{ForwarderTopic: table}).Publish(s.name, msgs...)
				})
			}),
		}
	}
}
