package driver

// AnyShard is the shard of a record that has no order to keep.
const AnyShard = -1

// Header is one header of a record. Both parts may hold any bytes.
type Header struct {
	Name, Value string
}

// Record is a message as it crosses the driver boundary. A driver delivers every
// field as it was sent, except Shard. [Wire] maps them to a broker's headers.
type Record struct {
	// ID is always set on the way out. For a plain client's message that has
	// none, the driver uses whatever the broker gives that is stable over
	// redeliveries, and otherwise leaves it empty.
	ID                     string
	Key, Subject           string
	CorrelationID, ReplyTo string
	Headers                []Header
	Body                   []byte

	// Times are Unix milliseconds. Time is the user's, and may lie anywhere in
	// the past or future: a broker's retention must not go by it. For the
	// others, 0 means none.
	Time, DeliverAt, ExpiresAt int64
	// Due is when the record may next be acted on. See [Traits.MaxDelay].
	Due int64
	// Release is when a record leaves the engine's ladder of delays.
	Release int64

	// Attempts counts the attempts that have failed.
	Attempts int32
	// Shard is where Send puts the record, or [AnyShard].
	Shard int32
	// High is the message's priority. It means nothing to the driver.
	High bool
	// Undecodable is set by [Record.Absorb] on a format that is too new.
	Undecodable bool
}

// Size estimates the memory that r holds, in bytes.
func (r *Record) Size() int {
	const recordOverhead, headerOverhead = 192, 32
	n := recordOverhead + len(r.ID) + len(r.Key) + len(r.Subject) + len(r.CorrelationID) + len(r.ReplyTo) + len(r.Body)
	for _, h := range r.Headers {
		n += headerOverhead + len(h.Name) + len(h.Value)
	}
	return n
}

// Header returns the value of the named header.
func (r *Record) Header(name string) (value string, ok bool) {
	for i := len(r.Headers) - 1; i >= 0; i-- {
		if r.Headers[i].Name == name {
			return r.Headers[i].Value, true
		}
	}
	return "", false
}
