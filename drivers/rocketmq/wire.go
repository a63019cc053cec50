package rocketmq

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/apache/rocketmq-client-go/v2/primitive"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/drivers/rocketmq/internal/remoting"
)

const (
	// propertyEmpty marks a body that stands in for an empty one.
	propertyEmpty       = driver.HeaderPrefix + "empty"
	propertyTimerQueued = "TIMER_ENQUEUE_MS"
	propertyShardingKey = "__SHARDINGKEY"

	// maxInflated bounds a plain client's compressed body, unless max_body is larger.
	maxInflated = 64 << 20
)

var wire = driver.Wire{Holds: func(name, value string) bool {
	return isPropertyText(name) && isPropertyText(value) && !isSystemProperty(name)
}}

func isPropertyText(s string) bool {
	return s != "" && strings.IndexByte(s, 1) < 0 && strings.IndexByte(s, 2) < 0 && utf8.ValidString(s)
}

// isSystemProperty reports whether the broker or its clients give a name a meaning.
func isSystemProperty(name string) bool {
	switch name {
	case "KEYS", "TAGS", "WAIT", "DELAY", "RETRY_TOPIC", "REAL_TOPIC", "REAL_QID", "TRAN_MSG", "PGROUP",
		"MIN_OFFSET", "MAX_OFFSET", "BUYER_ID", "ORIGIN_MESSAGE_ID", "TRANSFER_FLAG", "CORRECTION_FLAG", "MQ2_FLAG",
		"RECONSUME_TIME", "MSG_REGION", "TRACE_ON", "UNIQ_KEY", "EXTEND_UNIQ_INFO", "MAX_RECONSUME_TIMES",
		"CONSUME_START_TIME", "DUP_INFO", "CHECK_IMMUNITY_TIME_IN_SECONDS", "TRAN_PREPARED_QUEUE_OFFSET",
		"TRANSACTION_CHECK_TIMES", "INSTANCE_ID", "CORRELATION_ID", "REPLY_TO_CLIENT", "TTL", "ARRIVE_TIME",
		"PUSH_REPLY_TIME", "CLUSTER", "MSG_TYPE", "POP_CK", "POP_CK_OFFSET", "1ST_POP_TIME", "SHARDING_KEY",
		"PROPERTY_FORWARD_QUEUE_ID", "REDIRECT", "TRACE_CONTEXT", "BORN_TIMESTAMP", "DLQ_ORIGIN_TOPIC",
		"DLQ_ORIGIN_MESSAGE_ID", "__transactionId__", "__SHARDINGKEY", "__BORNHOST", "__CRC32#":
		return true
	}
	return strings.HasPrefix(name, "TIMER_") || strings.HasPrefix(name, "INNER_") || strings.HasPrefix(name, "__RMQ.")
}

// appendProperties encodes all of r but its body. A reply has its inbox as its
// tag, in place of the subject.
func appendProperties(b []byte, r *driver.Record, inbox string) []byte {
	var native driver.Fields
	put := func(name, value string) { b = remoting.AppendProperty(b, name, value) }
	place := func(field driver.Fields, name, value string) {
		if isPropertyText(value) {
			native |= field
			put(name, value)
		}
	}
	place(driver.FieldID, primitive.PropertyUniqueClientMessageIdKeyIndex, r.ID)
	place(driver.FieldKey, primitive.PropertyKeys, r.Key)
	place(driver.FieldCorrelationID, primitive.PropertyCorrelationID, r.CorrelationID)
	if inbox == "" {
		place(driver.FieldSubject, primitive.PropertyTags, r.Subject)
	} else {
		put(primitive.PropertyTags, inbox)
	}
	wire.Encode(r, native, put)
	return b
}

// received is a decoded message.
type received struct {
	record *driver.Record
	tag    string
	// queued is when the broker's timer took it in, by the broker's clock, or 0.
	queued int64
	born   int64
}

// decode makes a record that shares its body with m.
func decode(m *remoting.Message, maxBody int, tagIsSubject bool) received {
	both := new(struct {
		record  driver.Record
		headers [4]driver.Header // One allocation serves most records.
	})
	r := &both.record
	r.Time, r.Headers = m.Born, both.headers[:0]
	in := received{record: r, born: m.Born}
	var keys, shardingKey, id, correlationID string
	var empty bool
	for name, value := range m.Properties {
		switch name {
		case primitive.PropertyUniqueClientMessageIdKeyIndex:
			id = value
		case primitive.PropertyKeys:
			keys = value
		case primitive.PropertyShardingKey, propertyShardingKey:
			shardingKey = value
		case primitive.PropertyTags:
			in.tag = value
		case primitive.PropertyCorrelationID:
			correlationID = value
		case propertyTimerQueued:
			in.queued, _ = strconv.ParseInt(value, 10, 64) // A bad one counts as none.
		case propertyEmpty:
			empty = true
		default:
			if !isSystemProperty(name) {
				r.Absorb(name, value)
			}
		}
	}

	// Ferry's own headers win over the native places.
	fill := func(field *string, value string) {
		if *field == "" {
			*field = value
		}
	}
	fill(&r.ID, id)
	fill(&r.Key, shardingKey)
	fill(&r.Key, keys)
	fill(&r.CorrelationID, correlationID)
	if tagIsSubject {
		fill(&r.Subject, in.tag)
	}
	if keys != "" && keys != r.Key {
		r.Headers = append(r.Headers, driver.Header{Name: primitive.PropertyKeys, Value: keys})
	}
	if len(r.Headers) == 0 {
		r.Headers = nil
	}
	if r.ID == "" {
		r.ID = m.StoreID()
	}
	if !empty {
		var ok bool
		r.Body, ok = m.Body(max(maxBody, maxInflated))
		r.Undecodable = r.Undecodable || !ok
	}
	return in
}
