package watermill

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/ferry/ferry/core"
)

// PublishTo returns a Ferry publisher on any Watermill Pub/Sub. A queue or topic
// is the Watermill topic of its name. Nil means what it does from pub.Publish.
//
// It returns [errors.ErrUnsupported], before it sends anything, for what only a
// bus can keep to: DeliverAt, ExpiresAt, High, and other kinds of destination.
func PublishTo(pub message.Publisher) core.Publisher {
	// The wrapper gives copies, with their IDs and correlation IDs set.
	return core.WrapPublisher(core.PublishFunc(func(ctx context.Context, to core.Destination, msgs ...*core.Message) error {
		kind, name, _ := strings.Cut(core.NameOf(to), ":")
		topic, err := url.QueryUnescape(name)
		if err != nil || kind != "queue" && kind != "topic" {
			return fmt.Errorf("ferry: a Watermill publisher takes a plain queue or topic, not %q: %w", core.NameOf(to), errors.ErrUnsupported)
		}
		converted := make([]*message.Message, len(msgs))
		for i, m := range msgs {
			if !m.DeliverAt.IsZero() || !m.ExpiresAt.IsZero() || m.Priority != core.Normal {
				return fmt.Errorf("ferry: a Watermill publisher has no DeliverAt, ExpiresAt or Priority: %w", errors.ErrUnsupported)
			}
			converted[i] = toWatermill(ctx, m.Clone()) // A Pub/Sub may keep the body.
			if !m.Time.IsZero() {
				converted[i].Metadata[metadataTime] = strconv.FormatInt(m.Time.UnixMilli(), 10)
			}
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		return pub.Publish(topic, converted...)
	}))
}
