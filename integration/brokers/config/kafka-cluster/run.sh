set -eu
node=$1 data=/var/lib/kafka/data/$1 config=/tmp/$1.properties
advertised=(- {{.HostPort "proxied1"}} {{.HostPort "proxied2"}} {{.HostPort "proxied3"}})
java=(java -cp '/opt/kafka/libs/*' -Dlog4j2.configurationFile=/etc/ferry/log4j2.properties {{.JVMFlags}})

cat >"$config" <<END
process.roles=broker,controller
node.id=$node
log.dirs=$data
controller.quorum.voters=1@localhost:7201,2@localhost:7202,3@localhost:7203
controller.listener.names=CONTROLLER
inter.broker.listener.name=INTERNAL
listeners=PROXIED://:700$node,INTERNAL://localhost:710$node,CONTROLLER://localhost:720$node
advertised.listeners=PROXIED://127.0.0.1:${advertised[node]},INTERNAL://localhost:710$node
listener.security.protocol.map=PROXIED:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT

default.replication.factor=3
min.insync.replicas=2
auto.create.topics.enable=false

# The same as on the single node.
offsets.topic.num.partitions=3
group.initial.rebalance.delay.ms=0
broker.session.timeout.ms=6000
broker.heartbeat.interval.ms=500
log.index.size.max.bytes=262144
log.cleaner.dedupe.buffer.size=8388608
num.network.threads=2
{{- range .Config}}
{{.}}
{{- end}}
END

if [[ ! -f $data/meta.properties ]]; then
	"${java[@]}" kafka.tools.StorageTool format --config "$config" --cluster-id ZmVycnktdGVzdC1rYWZrYQ
fi
ulimit -n "$(ulimit -Hn)"
exec "${java[@]}" -Xms256m -Xmx1g kafka.Kafka "$config"
