package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/IBM/sarama"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

const (
	// batchBytes keeps a batch of several records within stockMessageLimit.
	batchBytes = 1_000_000
	// requestBytes is the size at which a request takes no more batches.
	requestBytes = 8 << 20
)

// producer writes to one topic, idempotently, for one Send at a time. Each round
// sends one request to each leader, with the next batch of each of its partitions.
type producer struct {
	client   *client
	lanes    []*lane
	spreader logkit.Spreader
	// batchLimit shrinks if the topic proves to have a lower limit than usual.
	batchLimit int

	// The rest belongs to the current Send.
	to     target
	total  int
	failed driver.SendErrors
	// raisedTo is the topic's limit, if this Send has seen to it.
	raisedTo int
}

// exchange is one request and its outcome.
type exchange struct {
	leader   string
	lanes    []*lane
	size     int
	batches  []kmsg.ProduceRequestTopicPartition
	response kmsg.ProduceResponse
	err      error
}

func (x *exchange) run(ctx context.Context, p *pool, topic string) {
	request := &kmsg.ProduceRequest{
		Version: 8, Acks: int16(sarama.WaitForAll), TimeoutMillis: int32(brokerTimeout.Milliseconds()),
		Topics: []kmsg.ProduceRequestTopic{{Topic: topic, Partitions: x.batches}},
	}
	f := frames.Get().(*frame)
	defer frames.Put(f)
	x.err = p.transfer(ctx, x.leader, brokerTimeout, f, request, &x.response)
}

// answer returns nil if the response leaves the partition out.
func (x *exchange) answer(partition int32) *kmsg.ProduceResponseTopicPartition {
	for _, topic := range x.response.Topics {
		for i := range topic.Partitions {
			if topic.Partitions[i].Partition == partition {
				return &topic.Partitions[i]
			}
		}
	}
	return nil
}

func (p *producer) send(ctx context.Context, to target, records []*driver.Record) error {
	l, err := p.client.layout(ctx, to.topic)
	if err != nil {
		return notSent(err)
	}
	p.to, p.total, p.failed, p.raisedTo = to, len(records), nil, 0
	p.place(records, len(l.leaders))

	var pause backoff
	for err == nil && slices.ContainsFunc(p.lanes, func(l *lane) bool { return !l.done() }) {
		var setback error
		if setback, err = p.round(ctx, l); setback != nil && err == nil {
			if err = pause.wait(ctx, setback); err == nil {
				l, err = p.client.freshLayout(ctx, to.topic)
			}
		}
	}
	for _, lane := range p.lanes {
		if !lane.done() {
			p.giveUp(lane, err)
		}
		lane.rest()
	}
	if p.failed == nil {
		return nil
	}
	p.client.forget(to.topic)
	return p.failed
}

// place deals records to lanes.
func (p *producer) place(records []*driver.Record, partitions int) {
	for len(p.lanes) < partitions {
		p.lanes = append(p.lanes, &lane{partition: int32(len(p.lanes))})
	}
	var unplaced map[*driver.Record]int
	for _, lane := range p.lanes {
		if !lane.doubtful {
			continue
		}
		if unplaced == nil {
			unplaced = make(map[*driver.Record]int, len(records))
			for place, r := range slices.Backward(records) {
				unplaced[r] = place
			}
		}
		lane.resume(unplaced)
	}
	resumed := map[int]bool{}
	if unplaced != nil {
		for _, lane := range p.lanes {
			for _, place := range lane.places {
				resumed[place] = true
			}
		}
	}
	for place, r := range records {
		partition := 0
		if p.to.inbox == "" {
			partition = p.spreader.Partition(r, partitions)
		}
		switch {
		case resumed[place]:
		case partition >= partitions:
			p.fail(place, driver.NotSent(fmt.Errorf("kafka: topic %q has no partition %d", p.to.topic, partition)))
		default:
			p.lanes[partition].add(r, place)
		}
	}
}

func (p *producer) fail(place int, err error) {
	if p.failed == nil {
		p.failed = make(driver.SendErrors, p.total)
	}
	p.failed[place] = err
}

// giveUp fails all that is left in a lane, so that nothing overtakes.
func (p *producer) giveUp(l *lane, cause error) {
	unsent, unknown := notSent(cause), cause
	if errors.Is(cause, driver.ErrRefused) {
		// The refusal is of a repeat. The next Send will get it for certain.
		unknown = errors.New(cause.Error())
	}
	for i, place := range l.places[l.sent:] {
		if l.doubtful && i < l.batch {
			p.fail(place, unknown)
		} else if l.doubtful {
			p.fail(place, driver.NotSent(unknown))
		} else {
			p.fail(place, unsent)
		}
	}
	if l.doubtful && errors.Is(cause, driver.ErrRefused) {
		l.doubtful = false
		l.restart()
	}
}

// round returns a setback if it is worth a pause and another, and an error if not.
func (p *producer) round(ctx context.Context, l *layout) (setback, err error) {
	if err := p.identify(ctx); err != nil {
		return nil, err
	}
	e := encoders.Get().(*encoder)
	defer encoders.Put(e)
	exchanges, setback := p.prepare(l, e)
	if len(exchanges) == 0 {
		return setback, nil
	}
	var others sync.WaitGroup
	for _, x := range exchanges[1:] {
		others.Go(func() { x.run(ctx, p.client.pool, p.to.topic) })
	}
	exchanges[0].run(ctx, p.client.pool, p.to.topic)
	others.Wait()

	for _, x := range exchanges {
		for _, lane := range x.lanes {
			switch again, problem := p.conclude(ctx, x, lane); {
			case problem == nil:
			case again:
				setback = problem
			default:
				err = problem
			}
		}
	}
	return setback, err
}

// identify gets a producer ID for the lanes that have none.
func (p *producer) identify(ctx context.Context) error {
	if !slices.ContainsFunc(p.lanes, func(l *lane) bool { return l.id == nil && !l.done() }) {
		return nil
	}
	return settle(ctx, func() error {
		id, err := askAny(ctx, p.client.cluster, (*sarama.Broker).InitProducerID, &sarama.InitProducerIDRequest{Version: 1})
		if err != nil {
			return err
		}
		if err := failure(id.Err, "start writing to topic", p.to.topic); err != nil {
			return err
		}
		for _, lane := range p.lanes {
			if lane.id == nil {
				lane.id = id
			}
		}
		return nil
	})
}

func (p *producer) prepare(l *layout, e *encoder) (exchanges []*exchange, setback error) {
	e.reset()
	for _, lane := range p.lanes {
		if lane.done() {
			continue
		}
		leader := l.leader(lane.partition)
		if leader == "" {
			setback = noLeader(p.to.topic)
			continue
		}
		i := slices.IndexFunc(exchanges, func(x *exchange) bool { return x.leader == leader })
		if i < 0 {
			i = len(exchanges)
			exchanges = append(exchanges, &exchange{leader: leader})
		}
		x := exchanges[i]
		if x.size >= requestBytes {
			continue
		}
		x.size += lane.fill(p.batchLimit)
		from := kmsg.RecordBatch{ProducerID: lane.id.ProducerID, ProducerEpoch: lane.id.ProducerEpoch, FirstSequence: lane.sequence}
		batch := e.batch(from, lane.records(), p.to.inbox, p.client.opts.compressor)
		x.batches = append(x.batches, kmsg.ProduceRequestTopicPartition{Partition: lane.partition, Records: batch})
		x.lanes = append(x.lanes, lane)
	}
	return exchanges, setback
}
