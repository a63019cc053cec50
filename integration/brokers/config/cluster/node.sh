# node.sh start|kill NODE. The broker's run.sh runs a node, and ready.txt holds the line that it logs when ready.
set -eu
node=$2 log=/tmp/$2.log
case $1 in
start)
	touch "$log"
	old=$(wc -c <"$log")
	# With job control the node has a process group of its own, so that all of it can be killed.
	set -m
	bash /etc/ferry/run.sh "$node" >>"$log" 2>&1 </dev/null &
	echo $! >"/tmp/$node.pid"
	until tail -c "+$((old + 1))" "$log" | grep -qaFf /etc/ferry/ready.txt; do
		kill -0 $! || { tail -n 60 "$log" && exit 1; }
		sleep 0.3
	done
	;;
kill)
	kill -9 -- "-$(<"/tmp/$node.pid")"
	;;
esac
