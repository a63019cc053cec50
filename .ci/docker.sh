# Source this (". .ci/docker.sh") to run the broker tests on a Debian machine
# that has no Docker engine and reaches no image registry. It needs root.
#
# It starts a private dockerd, builds the stand-in broker images and exports
# the settings that point docker, testcontainers and the harness at them.

export DOCKER_HOST=unix:///run/ferry-docker/docker.sock
export TESTCONTAINERS_HOST_OVERRIDE=127.0.0.1
export TESTCONTAINERS_RYUK_DISABLED=true # Its image cannot be pulled.
export FERRY_IMAGES=standin

# A shell of its own keeps "set -e" working however the caller sources this file.
bash -euo pipefail -s "$(dirname "${BASH_SOURCE[0]}")/.." <<'SETUP'
repo=$1
run=/run/ferry-docker
data=/var/lib/ferry-docker
log=/var/log/ferry-docker.log
PATH=$PATH:/usr/sbin:/sbin

install_tools() {
	local pair missing=()
	for pair in dockerd:docker.io ip:iproute2 debootstrap:debootstrap make:make mvn:maven jlink:default-jdk-headless; do
		command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
	done
	[[ ${#missing[@]} -gt 0 ]] || return 0
	echo "installing ${missing[*]}" >&2
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

answers() {
	timeout 10 docker version >/dev/null 2>&1
}

# The pid file alone proves nothing: after a kill, the pid may have been reused.
alive() {
	[[ -s $run/docker.pid ]] && grep -qsa -- "--data-root=$data" "/proc/$(<"$run/docker.pid")/cmdline"
}

start_daemon() {
	local started=false
	if ! alive; then
		started=true
		echo "starting dockerd, logging to $log" >&2
		rm -f "$run"/docker.{pid,sock} "$run"/exec/containerd/containerd{.pid,.sock,.sock.ttrpc,-debug.sock}
		# Ports are published on loopback by docker-proxy, so the host's firewall and routing stay as they are.
		setsid --fork dockerd --host="$DOCKER_HOST" --data-root="$data" --exec-root="$run/exec" --pidfile="$run/docker.pid" \
			--iptables=false --ip-masq=false --ip-forward=false --ip=127.0.0.1 >"$log" 2>&1 9>&-
	fi
	local deadline=$((SECONDS + 90))
	until answers; do
		if ((SECONDS > deadline)); then
			echo "dockerd did not start:" >&2
			tail -n 30 "$log" >&2
			return 1
		fi
		sleep 0.2
	done
	# Whatever a killed daemon left behind has stopped by now.
	if $started; then
		docker ps --all --quiet | xargs -r docker rm --force --volumes >/dev/null
	fi
}

# Ryuk's job: remove the brokers of test processes that died before closing them.
remove_orphans() {
	local id pid
	docker ps --all --filter label=ferry.pid --format '{{.ID}} {{.Label "ferry.pid"}}' | while read -r id pid; do
		[[ -d /proc/$pid ]] || docker rm --force --volumes "$id" >/dev/null
	done
}

main() {
	mkdir -p "$run"
	exec 9>"$run/setup.lock"
	flock 9
	install_tools
	answers || start_daemon
	remove_orphans
	"$repo/integration/images/build.sh" 9>&-
}

main </dev/null
SETUP
