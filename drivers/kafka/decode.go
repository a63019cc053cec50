package kafka

import (
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/ferry/ferry/core/driver"
)

// slabBytes is about how much of a response the records that share memory come
// from. One that waits for long keeps that alive, and not megabytes.
const slabBytes = 16 << 10

// decoder copies the records of one partition out of a response.
type decoder struct {
	topic     string
	partition int32
	// inbox, if set, selects the replies to keep.
	inbox string
	page

	// left is about how many bytes of records are still to come.
	left int
	// shared is how many bytes of them have been put in the slabs that follow.
	shared  int
	records []driver.Record
	headers []driver.Header
	bodies  []byte
	// absorbed is where a record's headers gather, until their number is known.
	absorbed []driver.Header
}

// add reports false if the headers are malformed.
func (d *decoder) add(from rawRecord) (ok bool) {
	size := max(from.size, 1)
	toCome := max(d.left/size, 1)
	d.left -= size
	if from.offset < d.next || d.inbox != "" && !isFor(d.inbox, from.headers) {
		return true
	}
	const leastWeight = 256 // what an empty record takes in memory
	weight := max(size, leastWeight)
	if d.shared += weight; d.shared > slabBytes {
		d.shared, d.records, d.headers, d.bodies = weight, nil, nil, nil
	}
	alike := min(toCome, 1+max(slabBytes-d.shared, 0)/weight)
	r := &take(&d.records, 1, alike)[0]

	// The text is the record's own, since a handler may keep any part of it.
	var joined strings.Builder
	joined.Grow(len(from.key) + len(from.headers))
	joined.Write(from.key)
	joined.Write(from.headers)
	text := joined.String()
	r.Key, r.Shard, r.Time, r.Headers = text[:len(from.key)], d.partition, max(from.time, 0), d.absorbed[:0]
	in := kbin.Reader{Src: from.headers}
	cut := func() string {
		n := len(in.VarintBytes())
		end := len(text) - len(in.Src)
		return text[end-n : end]
	}
	for range in.VarintArrayLen() {
		if name, value := cut(), cut(); name != inboxHeader {
			wire.Absorb(r, name, value)
		}
	}
	d.absorbed = r.Headers
	r.Headers, r.Body = take(&d.headers, len(d.absorbed), alike), take(&d.bodies, len(from.body), alike)
	copy(r.Headers, d.absorbed)
	copy(r.Body, from.body)
	if r.ID == "" {
		r.ID = d.fallbackID(from.offset)
	}
	if len(d.deliveries) == 0 {
		d.deliveries = slices.Grow(d.deliveries, min(toCome, 4096))
	}
	d.deliveries = append(d.deliveries, driver.Delivery{Record: r, Receipt: uint64(from.offset)})
	return in.Ok()
}

// take cuts n elements off a slab, which it refills for so many more such calls.
func take[T any](slab *[]T, n, calls int) []T {
	if len(*slab) < n {
		*slab = make([]T, n*calls)
	}
	taken := (*slab)[:n:n]
	*slab = (*slab)[n:]
	return taken
}

func isFor(inbox string, headers []byte) bool {
	in := kbin.Reader{Src: headers}
	for range in.VarintArrayLen() {
		if name, value := in.VarintBytes(), in.VarintBytes(); string(name) == inboxHeader && string(value) == inbox {
			return true
		}
	}
	return false
}

// fallbackID is "topic/partition/offset", with a very long topic name shortened
// so that the ID is one that may be published again.
func (d *decoder) fallbackID(offset int64) string {
	const longestTopic = 255 - len("/2147483647/9223372036854775807")
	topic := d.topic
	if len(topic) > longestTopic {
		topic = driver.Naming{Max: longestTopic}.Derive(topic)
	}
	return topic + "/" + strconv.Itoa(int(d.partition)) + "/" + strconv.FormatInt(offset, 10)
}
