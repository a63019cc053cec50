package outboxtest

import (
	"context"
	"fmt"
	"log/slog"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/middleware/internal/sqldb"
	"github.com/ferry/ferry/middleware/outbox"
)

// Writers serialize on a counter for each key, while the relays come and go.
func keyOrderWithSeveralRelays[Tx any](f *fixture[Tx]) {
	const writers, each, keys = 4, 30, 3
	f.exec(`CREATE TABLE counters (name INTEGER PRIMARY KEY, n INTEGER NOT NULL)`)
	f.exec(`INSERT INTO counters VALUES (0, 0), (1, 0), (2, 0)`)
	box, sub := f.outbox(f.bus), f.subscribe(events)
	stops := []func(){f.relay(f.outbox(f.Open())), f.relay(f.outbox(f.Open()))}
	f.relay(box)

	count := f.dialect.SQL(`UPDATE counters SET n = n + 1 WHERE name = $1 RETURNING n`)
	for writer := range writers {
		defer f.Go(func() {
			for i := range each {
				f.Must(f.client.Transact(f.Context(), func(tx Tx) error {
					key, n := (writer+i)%keys, 0
					f.Must(f.client.In(tx).Query(f.Context(), sqldb.Into(&n), count, key))
					return box.In(tx).Publish(f.Context(), events, keyed(strconv.Itoa(key), strconv.Itoa(n))...)
				}))
			}
		})()
	}
	latest, mayRepeat := map[string]int{}, false
	for received := 0; received < writers*each; {
		m := f.next(sub)
		n, err := strconv.Atoi(m.ID)
		f.Must(err)
		if mayRepeat && n <= latest[m.Key] {
			continue
		}
		if latest[m.Key]++; n != latest[m.Key] {
			f.Fatalf("key %s: received number %d, want %d", m.Key, n, latest[m.Key])
		}
		if received++; received == each || received == 2*each {
			start := time.Now()
			stops[received/each-1]()
			// A relay that has waited this long for a confirm leaves without it.
			mayRepeat = mayRepeat || time.Since(start) >= 5*time.Second
		}
	}
	f.awaitStats(box, outbox.Stats{})
}

func stalledRelayIsReplaced[Tx any](f *fixture[Tx]) {
	stall, stalled, resume := stallOn("2")
	short := outbox.WithLease(time.Second)
	sub, sleeper, successor := f.subscribe(events), f.outbox(f.Open(stall), short), f.outbox(f.bus)
	f.commit(sleeper, events, keyed("k", "1", "2", "3")...)
	stopSleeper := f.relay(sleeper)
	f.await(stalled, "the first relay to stall")
	f.relay(f.outbox(f.bus, short))

	// Copies may come at any time, but no message ahead of an earlier one.
	latest := 0
	receiveUpTo := func(last int) {
		for latest < last {
			n, err := strconv.Atoi(f.next(sub).ID)
			if err != nil || n > latest+1 {
				f.Fatalf("received %d after %d (%v)", n, latest, err)
			}
			latest = max(latest, n)
		}
	}
	receiveUpTo(3)
	f.awaitStats(successor, outbox.Stats{})
	// The sleeper wakes to a table in which its rows are gone, and must delete no other.
	f.commit(successor, events, keyed("k", "4", "5", "6")...)
	close(resume)
	stopSleeper()
	receiveUpTo(6)
}

func slowDestination[Tx any](f *fixture[Tx]) {
	const other = core.Queue("other")
	stall, stalled, resume := stallOn("slow")
	box, slow, quick := f.outbox(f.Open(stall)), f.subscribe(events), f.subscribe(other)
	f.commit(box, events, keyed("k", "slow")...)
	f.relay(box)
	f.await(stalled, "the relay to stall")
	f.commit(box, events, keyed("k", "behind")...)
	f.commit(box, other, keyed("k", "1", "2")...)
	f.expect(quick, "1", "2")
	close(resume)
	f.expect(slow, "slow", "behind")
}

func boundedBatches[Tx any](f *fixture[Tx]) {
	const small, large = 1500, 12
	var sends, mostRecords, mostBytes atomic.Int64
	box := f.outbox(f.Open(beforeSend(func(_ context.Context, records []*driver.Record) error {
		size := 0
		for _, r := range records {
			size += len(r.Body)
		}
		sends.Add(1)
		mostRecords.Store(max(mostRecords.Load(), int64(len(records))))
		mostBytes.Store(max(mostBytes.Load(), int64(size)))
		return nil
	})))
	msgs := make([]*core.Message, small+large)
	for i := range msgs {
		if msgs[i] = (&core.Message{ID: fmt.Sprint(i)}); i >= small {
			msgs[i].Body = make([]byte, core.DefaultMaxBody)
		}
	}
	sub := f.subscribe(events)
	f.commit(box, events, msgs...)
	f.relay(box)
	received := map[string]bool{}
	for range msgs {
		received[f.next(sub).ID] = true
	}
	if len(received) != len(msgs) || sends.Load() > 5 || mostRecords.Load() > 1000 || mostBytes.Load() > 10<<20 {
		f.Errorf("%d of %d messages came, in %d sends of up to %d records and %d bytes", len(received), len(msgs), sends.Load(), mostRecords.Load(), mostBytes.Load())
	}
}

// The table goes away between a confirm and its delete.
func databaseFailure[Tx any](f *fixture[Tx]) {
	stall, stalled, resume := stallOn("1")
	warned := make(chan struct{})
	log := slog.New(slog.NewTextHandler(onWrite(sync.OnceFunc(func() { close(warned) })), &slog.HandlerOptions{Level: slog.LevelWarn}))
	box, sub := f.outbox(f.Open(stall, core.WithLogger(log))), f.subscribe(events)
	f.commit(box, events, keyed("k", "1")...)
	f.relay(box)
	f.await(stalled, "the relay to publish")
	f.exec(`ALTER TABLE ferry_outbox RENAME TO away`)
	close(resume)
	f.await(warned, "a warning")
	f.exec(`ALTER TABLE away RENAME TO ferry_outbox`)
	f.commit(box, events, keyed("k", "2")...)
	f.expect(sub, "1", "2")
}

type onWrite func()

func (notify onWrite) Write(p []byte) (int, error) {
	notify()
	return len(p), nil
}
