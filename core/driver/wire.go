package driver

import (
	"encoding/base64"
	"encoding/binary"
	"strconv"
	"strings"
)

// HeaderPrefix starts the names of Ferry's own headers.
const HeaderPrefix = "ferry-"

// The headers of wire format 1. A message that names no format has format 1.
const (
	headerFormat        = "ferry-format"
	headerID            = "ferry-id"
	headerKey           = "ferry-key"
	headerSubject       = "ferry-subject"
	headerCorrelationID = "ferry-correlation-id"
	headerReplyTo       = "ferry-reply-to"
	headerTime          = "ferry-time"
	headerDeliverAt     = "ferry-deliver-at"
	headerExpiresAt     = "ferry-expires-at"
	headerDue           = "ferry-due"
	headerRelease       = "ferry-release"
	headerAttempts      = "ferry-attempts"
	headerPriority      = "ferry-priority"
	headerPacked        = "ferry-packed"
)

// WatermillID is the header in which Watermill's Kafka and AMQP marshalers keep
// a message's ID. They look nowhere else.
const WatermillID = "_watermill_message_uuid"

// Fields is a set of the fields for which a broker may have a place of its own.
type Fields uint8

// The members of [Fields].
const (
	FieldID Fields = 1 << iota
	FieldKey
	FieldSubject
	FieldCorrelationID
	FieldReplyTo
	FieldTime
)

// Wire maps a record to the text headers of a broker.
type Wire struct {
	// Holds reports whether the broker carries a header unchanged and gives it
	// no meaning. Nil means that it holds all. The rest travel in one header,
	// "ferry-packed", as base64 of length-prefixed names and values.
	Holds func(name, value string) bool
	// IDHeader, if set, carries the ID in place of "ferry-id", even where the
	// ID has a native place too. The driver then reads with [Wire.Absorb].
	IDHeader string
}

// Encode calls put for each header of r, and for each field that is set and that
// the driver has not put in a native place.
func (w Wire) Encode(r *Record, native Fields, put func(name, value string)) {
	var packed []byte
	header := func(name, value string) {
		if (w.Holds == nil || w.Holds(name, value)) && !w.carriesID(name) {
			put(name, value)
		} else {
			packed = appendText(appendText(packed, name), value)
		}
	}
	text := func(field Fields, name, value string) {
		if native&field == 0 && value != "" {
			header(name, value)
		}
	}
	number := func(name string, value int64) {
		if value != 0 {
			put(name, strconv.FormatInt(value, 10))
		}
	}

	for _, h := range r.Headers {
		header(h.Name, h.Value)
	}
	if w.IDHeader == "" {
		text(FieldID, headerID, r.ID)
	} else if r.ID != "" {
		put(w.IDHeader, r.ID)
	}
	text(FieldKey, headerKey, r.Key)
	text(FieldSubject, headerSubject, r.Subject)
	text(FieldCorrelationID, headerCorrelationID, r.CorrelationID)
	text(FieldReplyTo, headerReplyTo, r.ReplyTo)
	if native&FieldTime == 0 {
		put(headerTime, strconv.FormatInt(r.Time, 10))
	}
	number(headerDeliverAt, r.DeliverAt)
	number(headerExpiresAt, r.ExpiresAt)
	number(headerDue, r.Due)
	number(headerRelease, r.Release)
	number(headerAttempts, int64(r.Attempts))
	if r.High {
		put(headerPriority, "high")
	}
	if packed != nil {
		put(headerPacked, base64.StdEncoding.EncodeToString(packed))
	}
}

func (w Wire) carriesID(name string) bool { return name == w.IDHeader && name != "" }

// Absorb is [Record.Absorb] for a wire with an IDHeader. An ID from anywhere else
// wins, since a plain client may have copied that header from another message.
func (w Wire) Absorb(r *Record, name, value string) {
	switch {
	case !w.carriesID(name):
		r.Absorb(name, value)
	case r.ID == "":
		r.ID = value
	}
}

// Absorb takes in one received header. A driver fills in the native fields
// first, since Ferry's headers override them. A malformed header of Ferry's is
// ignored: a plain client may have written anything.
func (r *Record) Absorb(name, value string) {
	if name != headerPacked {
		r.absorbPlain(name, value)
		return
	}
	packed, err := base64.StdEncoding.DecodeString(value)
	if err != nil {
		return
	}
	for {
		name, rest, nameOK := cutText(packed)
		value, rest, valueOK := cutText(rest)
		if !nameOK || !valueOK {
			return
		}
		r.absorbPlain(name, value)
		packed = rest
	}
}

func (r *Record) absorbPlain(name, value string) {
	if !strings.HasPrefix(name, HeaderPrefix) {
		r.Headers = append(r.Headers, Header{name, value})
		return
	}
	switch name {
	case headerID:
		r.ID = value
	case headerKey:
		r.Key = value
	case headerSubject:
		r.Subject = value
	case headerCorrelationID:
		r.CorrelationID = value
	case headerReplyTo:
		r.ReplyTo = value
	case headerTime:
		parseInto(&r.Time, value)
	case headerDeliverAt:
		parseInto(&r.DeliverAt, value)
	case headerExpiresAt:
		parseInto(&r.ExpiresAt, value)
	case headerDue:
		parseInto(&r.Due, value)
	case headerRelease:
		parseInto(&r.Release, value)
	case headerAttempts:
		if n, err := strconv.ParseUint(value, 10, 30); err == nil {
			r.Attempts = int32(n)
		}
	case headerPriority:
		r.High = value == "high"
	case headerPacked:
	case headerFormat:
		r.Undecodable = value != "1"
		fallthrough
	default:
		r.Headers = append(r.Headers, Header{name, value})
	}
}

func parseInto(field *int64, text string) {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		*field = n
	}
}

func appendText(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func cutText(b []byte) (s string, rest []byte, ok bool) {
	n, width := binary.Uvarint(b)
	if width <= 0 || n > uint64(len(b)-width) {
		return "", nil, false
	}
	end := width + int(n)
	return string(b[width:end]), b[end:], true
}
