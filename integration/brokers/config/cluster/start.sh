set -eu
starting=()
for node in 1 2 3; do
	bash /etc/ferry/node.sh start $node &
	starting+=($!)
done
for job in "${starting[@]}"; do
	wait "$job"
done
echo all nodes started

# As process 1, this shell reaps the nodes that are killed.
while :; do sleep 3600; done
