package kafka

import (
	"context"
	"encoding/binary"
	"maps"
	"slices"

	"github.com/IBM/sarama"
)

// cooperative is the value of the option rebalance under which members keep the
// partitions that do not move.
const cooperative = "cooperative"

func newAssignor(rebalance string) sarama.BalanceStrategy {
	switch rebalance {
	case cooperative:
		return sarama.NewBalanceStrategyCooperativeSticky()
	case "range":
		return sarama.NewBalanceStrategyRange()
	}
	return sarama.NewBalanceStrategyRoundRobin()
}

// subscribe states what a member wants and has, in the form of other clients.
func subscribe(request *sarama.JoinGroupRequest, rebalance string, topics []string, owned []*sarama.OwnedPartition, generation int32) error {
	subscription := &sarama.ConsumerGroupMemberMetadata{Version: 2, Topics: topics, OwnedPartitions: owned, GenerationID: generation}
	if rebalance == cooperative {
		subscription.UserData = binary.BigEndian.AppendUint32(nil, uint32(generation))
	}
	return request.AddGroupProtocolMetadata(newAssignor(rebalance).Name(), subscription)
}

// lead assigns every topic that any member reads, and returns their sizes.
func (s *session) lead(ctx context.Context, joined *sarama.JoinGroupResponse, request *sarama.SyncGroupRequest) (map[string]int, error) {
	members, err := joined.GetMembers()
	if err != nil {
		return nil, err
	}
	wanted := map[string]int{}
	for _, member := range members {
		for _, topic := range member.Topics {
			wanted[topic] = 0
		}
	}
	sizes, err := s.client.countPartitions(ctx, wanted)
	if err != nil {
		return nil, err
	}
	for topic, size := range sizes {
		if size == 0 {
			s.client.cfg.Logger.Warn("a member reads a topic that the group's leader cannot see, and gets none of it", "group", s.group, "topic", topic)
		}
	}
	plan, err := assign(s.client.opts.rebalance, members, sizes)
	if err != nil {
		return nil, err
	}
	for id := range members {
		if err := request.AddGroupAssignmentMember(id, &sarama.ConsumerGroupMemberAssignment{Topics: plan[id]}); err != nil {
			return nil, err
		}
	}
	return sizes, nil
}

// assign plans each topic by itself, among those who read it.
func assign(rebalance string, members map[string]sarama.ConsumerGroupMemberMetadata, sizes map[string]int) (sarama.BalanceStrategyPlan, error) {
	whole := sarama.BalanceStrategyPlan{}
	for topic, size := range sizes {
		if size == 0 {
			continue
		}
		readers := map[string]sarama.ConsumerGroupMemberMetadata{}
		for id, member := range members {
			if slices.Contains(member.Topics, topic) {
				member.Topics = []string{topic}
				member.OwnedPartitions = slices.DeleteFunc(slices.Clone(member.OwnedPartitions), func(o *sarama.OwnedPartition) bool { return o.Topic != topic })
				readers[id] = member
			}
		}
		plan, err := newAssignor(rebalance).Plan(readers, map[string][]int32{topic: firstPartitions(size)})
		if err != nil {
			return nil, err
		}
		for id, topics := range plan {
			whole.Add(id, topic, topics[topic]...)
		}
	}
	return whole, nil
}

// countPartitions returns the present size of each topic, or 0 if it cannot be seen.
func (c *client) countPartitions(ctx context.Context, topics map[string]int) (map[string]int, error) {
	sizes := map[string]int{}
	if len(topics) == 0 {
		return sizes, nil
	}
	response, err := c.metadata(ctx, slices.Collect(maps.Keys(topics))...)
	if err != nil {
		return nil, err
	}
	for _, topic := range response.Topics {
		sizes[topic.Name] = len(topic.Partitions)
	}
	return sizes, nil
}
