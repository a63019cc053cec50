package kafka

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core/driver"
	"github.com/ferry/ferry/core/driver/logkit"
)

// census counts the members of a group, which may read several topics.
type census struct{ here, elsewhere int }

// censusPatience is how long to wait for a rebalance, during which Kafka does not
// say what each member reads. After that they all count as reading here.
const censusPatience = 5 * time.Second

func (c *client) census(ctx context.Context, src driver.Source, topic string) (census, error) {
	group := c.names.group(src)
	for deadline := time.Now().Add(censusPatience); ; {
		description, err := c.describeGroup(ctx, group)
		if err != nil {
			return census{}, err
		}
		if group != src.Group || len(description.Members) == 0 || time.Now().After(deadline) {
			return census{here: len(description.Members)}, nil
		}
		if description.State == "Stable" {
			var n census
			for _, member := range description.Members {
				if subscription, err := member.GetMemberMetadata(); err != nil || subscription == nil || slices.Contains(subscription.Topics, topic) {
					n.here++
				} else {
					n.elsewhere++
				}
			}
			return n, nil
		}
		if err := sleep(ctx, 25*time.Millisecond); err != nil {
			return census{}, err
		}
	}
}

func (c *client) describeGroup(ctx context.Context, group string) (description *sarama.GroupDescription, err error) {
	err = c.withCoordinator(ctx, group, func(addr string) error {
		response, err := ask(ctx, c.pool, addr, 0, (*sarama.Broker).DescribeGroups, &sarama.DescribeGroupsRequest{Version: 4, Groups: []string{group}})
		if err != nil {
			return err
		}
		if len(response.Groups) != 1 {
			return sarama.ErrIncompleteResponse
		}
		description = response.Groups[0]
		return failure(description.Err, "describe group", group)
	})
	return description, err
}

func inUse(group string) error {
	return fmt.Errorf("%w: Kafka group %q has members", driver.ErrInUse, group)
}

// vacant fails if a source has members.
func (c *client) vacant(ctx context.Context, src driver.Source, topic string) (census, error) {
	members, err := c.census(ctx, src, topic)
	if err == nil && members.here > 0 {
		err = inUse(c.names.group(src))
	}
	return members, err
}

// moveGroup sets the offsets of a source that has no members.
func (c *client) moveGroup(ctx context.Context, src driver.Source, topic string, to offsets) error {
	members, err := c.vacant(ctx, src, topic)
	if err != nil {
		return err
	}
	at := checkpoints{}
	for partition, offset := range to {
		at[int32(partition)] = logkit.Checkpoint{Offset: offset}
	}
	group := c.names.group(src)
	if members.elsewhere == 0 {
		err := c.commit(ctx, group, topic, outsider, at)
		if code := codeOf(err); code == sarama.ErrUnknownMemberId || code == sarama.ErrRebalanceInProgress {
			return inUse(group)
		}
		return err
	}

	// While a group reads other topics, only a member may commit for it.
	visitor := c.newSession(group)
	defer visitor.abandon(ctx)
	for {
		if _, err := visitor.join(ctx, nil, nil); err != nil {
			return err
		}
		err := c.commit(ctx, group, topic, visitor.identity(), at)
		if !isRebalancing(err) {
			return err
		}
	}
}
