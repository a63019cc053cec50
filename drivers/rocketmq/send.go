package rocketmq

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

const (
	// batchBytes is well within the broker's default limit of 4 MiB.
	batchBytes = 1 << 20
	// timersInFlight bounds the timer messages of one queue, which go one by one.
	timersInFlight = 64
	// A retry that is due this soon skips the timer, whose steps are a second
	// long. The engine waits out the rest.
	soon = time.Second
)

// sending is one call of Send.
type sending struct {
	d       *rocketMQ
	records []*driver.Record
	errs    driver.SendErrors
	// inbox is the tag of replies.
	inbox string
	// Records that are due after horizon go by the timer, to latest at most.
	horizon, latest int64
}

func (d *rocketMQ) Send(ctx context.Context, to driver.Destination, spec driver.Spec, records []*driver.Record) error {
	now := time.Now()
	s := &sending{
		d: d, records: records, errs: make(driver.SendErrors, len(records)),
		horizon: now.UnixMilli(), latest: now.Add(maxDelay + time.Hour).UnixMilli(),
	}
	if spec.Owner != (driver.Destination{}) {
		s.horizon = now.Add(soon).UnixMilli()
	}
	if to.Kind == driver.Reply {
		return s.reply(ctx, to.Name)
	}
	t, err := d.topic(ctx, to, spec)
	if err != nil {
		return driver.NotSent(err)
	}
	return s.toTopic(ctx, t)
}

func (s *sending) toTopic(ctx context.Context, t *topic) error {
	if len(t.shards) == 0 {
		return driver.Refused(fmt.Errorf("rocketmq: topic %q is not writable on any broker", t.name))
	}
	lanes := map[remoting.Queue][]int{}
	for i, r := range s.records {
		if r.Shard != driver.AnyShard {
			q := t.shards[int(r.Shard)%len(t.shards)]
			lanes[q] = append(lanes[q], i)
		}
	}
	open := s.d.cluster.healthy(t.open)
	t.dealer.deal(s.records, len(open), time.Now(), func(i, queue int) { lanes[open[queue]] = append(lanes[open[queue]], i) })
	defer func() { t.dealer.end(time.Now()) }()
	var running sync.WaitGroup
	left := len(lanes)
	for q, indexes := range lanes {
		if left--; left == 0 {
			s.toQueue(ctx, q, indexes)
		} else {
			running.Go(func() { s.toQueue(ctx, q, indexes) })
		}
	}
	running.Wait()
	return s.result()
}

func (s *sending) result() error {
	if slices.ContainsFunc(s.errs, func(err error) bool { return err != nil }) {
		return s.errs
	}
	return nil
}

func (s *sending) fail(indexes []int, err error) {
	for _, i := range indexes {
		s.errs[i] = err
	}
}

// toQueue sends the records at indexes, which it reorders.
func (s *sending) toQueue(ctx context.Context, q remoting.Queue, indexes []int) {
	conn, err := s.d.cluster.conn(ctx, q.BrokerName)
	if err != nil {
		s.fail(indexes, err)
	} else {
		var timed []int
		indexes = slices.DeleteFunc(indexes, func(i int) bool {
			later := s.records[i].Due > s.horizon
			if later {
				timed = append(timed, i)
			}
			return later
		})
		err = errors.Join(s.inOrder(ctx, conn, q, indexes, batchBytes), s.byTimer(ctx, conn, q, timed))
	}
	if err != nil && ctx.Err() == nil {
		s.d.noteFailure(q.Topic, err)
		if !errors.Is(err, remoting.ErrNoTopic) {
			s.d.cluster.shun(q.BrokerName)
		}
	}
}

// inOrder sends one batch at a time, and returns the passing failure that stopped it.
func (s *sending) inOrder(ctx context.Context, conn *remoting.Conn, q remoting.Queue, indexes []int, limit int) error {
	for len(indexes) > 0 {
		receipt, n, err := s.startBatch(conn, q, indexes, limit)
		if err == nil {
			_, err = receipt.Wait(ctx)
		}
		batch, rest := indexes[:n], indexes[n:]
		switch {
		case err == nil:
		case n > 1 && errors.Is(err, remoting.ErrTooLarge):
			// The broker's limit is lower than usual. Each record gets its own answer.
			err = s.inOrder(ctx, conn, q, batch, 0)
		default:
			s.fail(batch, err)
		}
		if err != nil && !errors.Is(err, driver.ErrRefused) {
			s.fail(rest, driver.NotSent(err))
			return err
		}
		indexes = rest
	}
	return nil
}

// startBatch sends the first n records: at least one, and about limit bytes at most.
func (s *sending) startBatch(conn *remoting.Conn, q remoting.Queue, indexes []int, limit int) (_ remoting.Receipt, n int, err error) {
	size := 0
	for _, i := range indexes {
		more := s.records[i].Size()
		if n > 0 && size+more > limit {
			break
		}
		size += more
		n++
	}
	var batch []byte
	properties := make([]byte, 0, 512)
	for at, i := range indexes[:n] {
		r := s.records[i]
		properties = appendProperties(properties[:0], r, s.inbox)
		if err := checkProperties(properties); err != nil {
			if at == 0 {
				return remoting.Receipt{}, 1, err
			}
			return conn.SendBatch(q, batch), at, nil
		}
		if n == 1 && len(r.Body) > 0 {
			return conn.Send(q, properties, r.Body), 1, nil
		}
		if batch == nil {
			batch = make([]byte, 0, size)
		}
		batch = remoting.AppendMessage(batch, properties, r.Body)
	}
	return conn.SendBatch(q, batch), n, nil
}

func checkProperties(properties []byte) error {
	if len(properties) > remoting.MaxProperties {
		return driver.Refused(fmt.Errorf("rocketmq: %d bytes of fields and headers are %w", len(properties), remoting.ErrTooLarge))
	}
	return nil
}

// byTimer sends records that have no order until they are released, and returns
// the passing failure that stopped it.
func (s *sending) byTimer(ctx context.Context, conn *remoting.Conn, q remoting.Queue, indexes []int) (stopped error) {
	for chunk := range slices.Chunk(indexes, timersInFlight) {
		if stopped != nil {
			s.fail(chunk, driver.NotSent(stopped))
			continue
		}
		receipts := make([]remoting.Receipt, len(chunk))
		for at, i := range chunk {
			receipts[at], s.errs[i] = s.startTimer(conn, q, s.records[i])
		}
		for at, i := range chunk {
			if s.errs[i] == nil {
				_, s.errs[i] = receipts[at].Wait(ctx)
			}
			if s.errs[i] != nil && !errors.Is(s.errs[i], driver.ErrRefused) {
				stopped = s.errs[i]
			}
		}
	}
	return stopped
}

func (s *sending) startTimer(conn *remoting.Conn, q remoting.Queue, r *driver.Record) (remoting.Receipt, error) {
	properties := appendProperties(nil, r, s.inbox)
	properties = remoting.AppendProperty(properties, primitive.PropertyTimerDeliverMS, strconv.FormatInt(min(r.Due, s.latest), 10))
	body := r.Body
	if len(body) == 0 {
		// Outside a batch, the broker refuses an empty body.
		properties, body = remoting.AppendProperty(properties, propertyEmpty, "true"), []byte{' '}
	}
	if err := checkProperties(properties); err != nil {
		return remoting.Receipt{}, err
	}
	return conn.Send(q, properties, body), nil
}
