set -eu
cd /etc/ferry
java=(java -cp '/opt/kafka/libs/*' -Dlog4j2.configurationFile=log4j2.properties {{.JVMFlags}})

# Every partition keeps files open.
ulimit -n "$(ulimit -Hn)"

if [[ ! -f /var/lib/kafka/data/meta.properties ]]; then
	scram=()
	for mechanism in SCRAM-SHA-256 SCRAM-SHA-512; do
		scram+=(--add-scram "$mechanism=[name={{.Admin.Name}},password={{.Admin.Password}}]")
		scram+=(--add-scram "$mechanism=[name={{.Limited.Name}},password={{.Limited.Password}}]")
	done
	"${java[@]}" kafka.tools.StorageTool format --standalone --config server.properties \
		--cluster-id ZmVycnktdGVzdC1rYWZrYQ "${scram[@]}"
fi
exec "${java[@]}" -Xms256m -Xmx2g kafka.Kafka server.properties
