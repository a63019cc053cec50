package server

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/core/driver"
	pb "github.com/ferry/ferry/drivers/builtin/internal/ferryv1"
	"github.com/ferry/ferry/drivers/builtin/internal/wire"
)

const (
	// maxEngineName has room for the roles, and an attached topic and group, escaped.
	maxEngineName = 2048
	// maxHeaders has room for Ferry's own.
	maxHeaders = core.MaxHeaders + 16
)

func invalid(format string, args ...any) error {
	return driver.Refused(fmt.Errorf("%w: %s", driver.ErrInvalid, fmt.Sprintf(format, args...)))
}

// source is the only way from a client's names to the broker.
func (s scope) source(from *pb.Source) (driver.Source, error) {
	src := wire.ToSource(from)
	if err := cmp.Or(s.checkAttached(src.Attached), checkSource(src)); err != nil {
		return driver.Source{}, err
	}
	return src, nil
}

func (s scope) owner(from *pb.Source, of driver.Source) (driver.Destination, error) {
	if from == nil {
		return driver.Destination{}, nil
	}
	if of.Attached || !strings.HasPrefix(of.Name, driver.EnginePrefix) {
		return driver.Destination{}, invalid("only a queue of retries has an owner")
	}
	owner, err := s.source(from)
	return owner.Destination, err
}

func checkSource(src driver.Source) error {
	switch {
	case src.Kind == 0 || src.Group != "" && src.Kind != driver.Topic || src.Attached && src.Kind == driver.Reply:
		return invalid("the source is not a queue, a topic, a topic's group or an inbox")
	case src.Attached || src.Kind == driver.Reply:
		if src.Name == "" || max(len(src.Name), len(src.Group)) > core.MaxFieldSize {
			return invalid("an attached name or a reply address has 1 to %d bytes", core.MaxFieldSize)
		}
		return nil
	case src.Kind == driver.Queue && strings.HasPrefix(src.Name, driver.EnginePrefix):
		if len(src.Name) > maxEngineName || strings.ContainsFunc(src.Name, func(c rune) bool { return c <= ' ' || c > '~' }) {
			return invalid("the name of one of Ferry's queues has at most %d bytes of printable ASCII", maxEngineName)
		}
		return nil
	}
	if err := cmp.Or(driver.CheckName(src.Name), driver.CheckName(cmp.Or(src.Group, src.Name))); err != nil {
		return driver.Refused(err)
	}
	return nil
}

// checkRecord keeps out what a consumer could not retry or dead-letter.
func checkRecord(r *driver.Record, maxBody int) error {
	// What Ferry adds to a dead letter is not counted, so it needs a bound of its own.
	const maxOwn = 8 << 10
	longest := max(len(r.ID), len(r.Key), len(r.Subject), len(r.CorrelationID), len(r.ReplyTo))
	count, size, own := 0, 0, 0
	for _, h := range r.Headers {
		longest = max(longest, len(h.Name))
		if strings.HasPrefix(h.Name, driver.HeaderPrefix) {
			own += len(h.Name) + len(h.Value)
		} else {
			count, size = count+1, size+len(h.Name)+len(h.Value)
		}
	}
	switch {
	case len(r.Body) > maxBody:
		return invalid("a body has %d bytes, and the server takes %d", len(r.Body), maxBody)
	case longest > core.MaxFieldSize:
		return invalid("a field or a header's name has %d bytes, and the limit is %d", longest, core.MaxFieldSize)
	case count > core.MaxHeaders || len(r.Headers) > maxHeaders || size > core.MaxHeadersSize || own > maxOwn:
		return invalid("a message has more than %d headers, or more than %d bytes of them", core.MaxHeaders, core.MaxHeadersSize)
	case r.Attempts < 0:
		return invalid("a message has a negative count of attempts")
	}
	return nil
}
