package logkit

import (
	"cmp"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/ferry/ferry/core/driver"
)

// Partition names a part of a log. Broker is empty where IDs are unique in the
// cluster.
type Partition struct {
	Broker string
	ID     int32
}

// Cursor holds the next offset to read in each partition. It is the content of
// [driver.Spec.Start] and [driver.Stats.Cursor]. A partition that it leaves out,
// such as one that was added later, is read from its earliest record.
type Cursor map[Partition]int64

// String writes c as "0:12,1:7", or with brokers as "a/0:12,b/0:7".
func (c Cursor) String() string {
	partitions := slices.SortedFunc(maps.Keys(c), func(a, b Partition) int {
		return cmp.Or(cmp.Compare(a.Broker, b.Broker), cmp.Compare(a.ID, b.ID))
	})
	entries := make([]string, len(partitions))
	for i, p := range partitions {
		entries[i] = fmt.Sprintf("%d:%d", p.ID, c[p])
		if p.Broker != "" {
			entries[i] = url.QueryEscape(p.Broker) + "/" + entries[i]
		}
	}
	return strings.Join(entries, ",")
}

// ParseCursor reads what [Cursor.String] writes, or returns a [driver.ErrInvalid].
func ParseCursor(text string) (Cursor, error) {
	c := Cursor{}
	if text == "" {
		return c, nil
	}
	for entry := range strings.SplitSeq(text, ",") {
		p, offset, ok := parseEntry(entry)
		if !ok {
			return nil, fmt.Errorf("%w cursor: %.40q is not partition:offset", driver.ErrInvalid, entry)
		}
		if _, twice := c[p]; twice {
			return nil, fmt.Errorf("%w cursor: %.40q names a partition again", driver.ErrInvalid, entry)
		}
		c[p] = offset
	}
	return c, nil
}

func parseEntry(entry string) (p Partition, offset int64, ok bool) {
	escaped, rest, found := strings.Cut(entry, "/")
	if !found {
		escaped, rest = "", entry
	}
	idText, offsetText, _ := strings.Cut(rest, ":")
	broker, brokerErr := url.QueryUnescape(escaped)
	id, idErr := strconv.ParseUint(idText, 10, 31)
	n, offsetErr := strconv.ParseUint(offsetText, 10, 63)
	return Partition{broker, int32(id)}, int64(n), cmp.Or(brokerErr, idErr, offsetErr) == nil
}
