package core

import (
	"context"
	"time"

	"github.com/ferry/ferry/core/driver"
)

// Position is a place in a topic, within what the broker still keeps.
type Position struct{ at driver.Position }

// Earliest is the oldest message that is kept.
func Earliest() Position { return Position{} }

// AtTime is the first message that the broker stored at or after t.
func AtTime(t time.Time) Position { return Position{driver.Position{Time: t}} }

// AtCursor is the position whose [Position.Cursor] is given.
func AtCursor(cursor string) Position { return Position{driver.Position{Cursor: cursor}} }

// Cursor returns the text form of an [Info.Position], which means something only
// to the same topic on the same broker.
func (p Position) Cursor() string { return p.at.Cursor }

// Seek moves a group that has no members, back or forward. It needs
// [Capabilities.Replay]. The group's waiting retries stay.
func (b *Bus) Seek(ctx context.Context, group Source, to Position) error {
	if !b.traits.Replay {
		return b.unsupported("replay")
	}
	return b.administer(ctx, group, func(ctx context.Context, src driver.Source) error {
		if src.Group == "" {
			return invalid("only a group can be moved, not %s", NameOf(group))
		}
		parts, err := b.idleParts(ctx, src)
		if err != nil {
			return err
		}
		return b.env.Driver.Seek(ctx, src, parts[0].spec, to.at)
	})
}
