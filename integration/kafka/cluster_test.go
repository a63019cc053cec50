package kafka_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/IBM/sarama"

	"github.com/ferry/ferry/core"
	"github.com/ferry/ferry/integration/brokers"
)

// secondNode runs one more broker in the container of the first, which gives up
// the port of its TLS listener for it.
const secondNode = `
cd /etc/ferry
cat >/tmp/second.properties <<END
process.roles=broker
node.id=2
log.dirs=/tmp/second
controller.quorum.bootstrap.servers=localhost:9093
controller.listener.names=CONTROLLER
inter.broker.listener.name=INTERNAL
listeners=INTERNAL://localhost:9192,PLAIN://:9096
advertised.listeners=INTERNAL://localhost:9192,PLAIN://$1
listener.security.protocol.map=INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT,PLAIN:PLAINTEXT
offsets.topic.replication.factor=2
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
END
mkdir /tmp/second
printf 'version=1\nnode.id=2\n%s\n' "$(grep ^cluster.id /var/lib/kafka/data/meta.properties)" >/tmp/second/meta.properties
java -cp '/opt/kafka/libs/*' -Dlog4j2.configurationFile=log4j2.properties -XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xmx512m \
	kafka.Kafka /tmp/second.properties >/tmp/second.log 2>&1 &
echo $! >/tmp/second.pid
`

func startTwoNodes(t *testing.T) *brokers.Broker {
	b, err := brokers.Start(t.Context(), brokers.Kafka, brokers.WithoutProxy(), brokers.WithConfig(
		"listeners=INTERNAL://localhost:9092,CONTROLLER://localhost:9093,PLAIN://:9094,TLS://:9196,MTLS://:9097,SASL://:9098,SASLTLS://:9099",
		"offsets.topic.replication.factor=2", "default.replication.factor=2"))
	must(t, err)
	t.Cleanup(func() { must(t, b.Close()) })
	_, err = b.Exec(t.Context(), "bash", "-c", secondNode, "second", b.Addr(brokers.TLS))
	must(t, err)
	eventually(t, "the second broker", func() bool {
		var nodes []*sarama.Broker
		err := plainAt(t, "kafka://"+b.Addr(brokers.TLS)).administer(func(admin sarama.ClusterAdmin) (err error) {
			nodes, _, err = admin.DescribeCluster()
			return err
		})
		return err == nil && len(nodes) == 2
	})
	return b
}

// lead makes a node the leader of every partition of a topic that has two replicas.
func (s *scene) lead(topic string, node int32) {
	s.Helper()
	must(s.T, s.plain.administer(func(admin sarama.ClusterAdmin) error {
		eventually(s.T, fmt.Sprint("node ", node, " to lead ", topic), func() bool {
			topics, err := admin.DescribeTopics([]string{topic})
			if err != nil || len(topics[0].Partitions) == 0 {
				return false
			}
			var ids []int32
			led := true
			for _, p := range topics[0].Partitions {
				if len(p.Replicas) != 2 {
					s.Fatalf("%s has replicas %v, not the cluster's default of two", topic, p.Replicas)
				}
				ids, led = append(ids, p.ID), led && p.Leader == node && len(p.Isr) == 2
			}
			if !led { // What fails here shows in the next description.
				_ = admin.AlterPartitionReassignments(topic, slices.Repeat([][]int32{{node, 3 - node}}, len(ids)))
				_, _ = admin.ElectLeaders(sarama.PreferredElection, map[string][]int32{topic: ids})
			}
			return led
		})
		return nil
	}))
}

func TestLeadersMoveAndDie(t *testing.T) {
	t.Parallel()
	b := startTwoNodes(t)
	s := sceneAt(t, b.URL)
	const offsets = "__consumer_offsets"
	// The bus knows only the node that is going to die.
	bus, topic := s.openAt(with("kafka://"+b.Addr(brokers.TLS), "session_timeout=30s")), core.Topic(s.name)
	var grouped, live tally
	s.handle(bus, topic.Group(s.name), grouped.handle)
	s.handle(bus, topic.Live(), live.handle)
	st := s.stream(bus)
	st.flows()
	for _, node := range []int32{1, 2, 1, 2} {
		s.lead(s.name, node)
		s.lead(offsets, node)
		st.flows()
	}
	_, err := b.Exec(s.ctx, "bash", "-c", "kill -9 $(</tmp/second.pid)")
	must(t, err)
	st.flows()
	st.flows()

	bodies := st.storedOnceInOrder()
	for _, seen := range []*tally{&grouped, &live} {
		seen.await(t, len(bodies))
		seen.exactly(t, bodies)
	}
}
