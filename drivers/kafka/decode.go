package kafka

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
)

// page is what one fetch gave for one partition.
type page struct {
	deliveries []driver.Delivery
	// next is the offset to fetch from afterwards.
	next int64
}

// decoder reads one partition.
type decoder struct {
	topic     string
	partition int32
	// inbox, if set, selects the replies to keep.
	inbox string
}

// decode leaves out what lies before from, transaction markers and aborted records.
func (d decoder) decode(block *sarama.FetchResponseBlock, from int64) page {
	p := page{next: from}
	if len(block.RecordsSet) == 0 {
		p.next = max(from, afterEmptyBatches(block))
		return p
	}
	count := 0
	for _, set := range block.RecordsSet {
		if set.RecordBatch != nil {
			count += len(set.RecordBatch.Records)
		}
	}
	p.deliveries = make([]driver.Delivery, 0, count)

	aborts := block.AbortedTransactions
	slices.SortFunc(aborts, func(a, b *sarama.AbortedTransaction) int { return cmp.Compare(a.FirstOffset, b.FirstOffset) })
	aborting := map[int64]bool{}
	for _, set := range block.RecordsSet {
		batch := set.RecordBatch
		if batch == nil {
			d.addLegacy(&p, set.MsgSet)
			continue
		}
		if batch.PartialTrailingRecord {
			p.next = max(p.next, batch.FirstOffset)
			break
		}
		for ; len(aborts) > 0 && aborts[0].FirstOffset <= batch.LastOffset(); aborts = aborts[1:] {
			aborting[aborts[0].ProducerID] = true
		}
		switch {
		case batch.Control && isAbortMarker(batch):
			delete(aborting, batch.ProducerID)
		case batch.Control, batch.IsTransactional && aborting[batch.ProducerID]:
		default:
			for _, r := range batch.Records {
				stamp := batch.FirstTimestamp.Add(r.TimestampDelta)
				if batch.LogAppendTime {
					stamp = batch.MaxTimestamp
				}
				d.add(&p, batch.FirstOffset+r.OffsetDelta, stamp, r)
			}
		}
		p.next = max(p.next, batch.LastOffset()+1)
	}
	return p
}

// isAbortMarker reads a control record's key, which is a version and a type.
func isAbortMarker(batch *sarama.RecordBatch) bool {
	return len(batch.Records) > 0 && len(batch.Records[0].Key) >= 4 && binary.BigEndian.Uint16(batch.Records[0].Key[2:]) == 0
}

// afterEmptyBatches returns the offset that follows batches which compaction has
// emptied, or 0. Sarama drops them, and keeps that offset in a private field.
// Without it, a reader would fetch the same batches for ever.
func afterEmptyBatches(block *sarama.FetchResponseBlock) int64 {
	field := reflect.ValueOf(block).Elem().FieldByName("recordsNextOffset")
	if field.Kind() != reflect.Pointer || !field.Elem().CanInt() {
		return 0
	}
	return field.Elem().Int()
}

// addLegacy reads the formats from before Kafka 0.11, which old topics may still hold.
func (d decoder) addLegacy(p *page, set *sarama.MessageSet) {
	if set == nil {
		return
	}
	for _, outer := range set.Messages {
		inner := outer.Messages()
		for _, m := range inner {
			offset, stamp := m.Offset, m.Msg.Timestamp
			if m.Msg.Version >= 1 {
				offset += outer.Offset - inner[len(inner)-1].Offset
			}
			if outer.Msg.LogAppendTime {
				stamp = outer.Msg.Timestamp
			}
			d.add(p, offset, stamp, &sarama.Record{Key: m.Msg.Key, Value: m.Msg.Value})
		}
		p.next = max(p.next, outer.Offset+1)
	}
}

// add copies a record out of the response, so that one which waits for long does
// not keep megabytes alive. That takes three allocations for most.
func (d decoder) add(p *page, offset int64, stamp time.Time, from *sarama.Record) {
	if offset < p.next || d.inbox != "" && !isFor(d.inbox, from) {
		return
	}
	size := len(from.Key)
	for _, h := range from.Headers {
		size += len(h.Key) + len(h.Value)
	}
	var text strings.Builder
	text.Grow(size)
	cut := func(b []byte) string {
		text.Write(b)
		return text.String()[text.Len()-len(b):]
	}

	both := new(struct {
		record  driver.Record
		headers [4]driver.Header
	})
	r := &both.record
	r.Key, r.Body, r.Headers, r.Shard = cut(from.Key), bytes.Clone(from.Value), both.headers[:0], d.partition
	r.Time = max(stamp.UnixMilli(), 0)
	for _, h := range from.Headers {
		if string(h.Key) != inboxHeader {
			wire.Absorb(r, cut(h.Key), cut(h.Value))
		}
	}
	if r.ID == "" {
		r.ID = d.fallbackID(offset)
	}
	p.deliveries = append(p.deliveries, driver.Delivery{Record: r, Receipt: uint64(offset)})
}

func isFor(inbox string, r *sarama.Record) bool {
	return slices.ContainsFunc(r.Headers, func(h *sarama.RecordHeader) bool {
		return string(h.Key) == inboxHeader && string(h.Value) == inbox
	})
}

// fallbackID is "topic/partition/offset", with a very long topic name shortened
// so that the ID is one that may be published again.
func (d decoder) fallbackID(offset int64) string {
	const longestTopic = 255 - len("/2147483647/9223372036854775807")
	topic := d.topic
	if len(topic) > longestTopic {
		topic = driver.Naming{Max: longestTopic}.Derive(topic)
	}
	return topic + "/" + strconv.Itoa(int(d.partition)) + "/" + strconv.FormatInt(offset, 10)
}
