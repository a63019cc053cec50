#!/usr/bin/env bash
# Builds stand-ins for the official broker images, for machines that reach
# package registries but no image registry. Usage: build.sh [BROKER...]
#
# Each directory here is one image: a Dockerfile, and a fetch.sh that runs on
# the host to fill the build context, since containers may have no network.
# An image is rebuilt only when its directory, its parent or this script changes.
set -euo pipefail
cd "$(dirname "$0")"

readonly repo=ferry-standin
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# fetch_jars DIR copies the jars that ./pom.xml depends on.
fetch_jars() {
	mvn --batch-mode --quiet dependency:copy-dependencies -DincludeScope=runtime -DoutputDirectory="$1"
}

# fetch_conda SPEC... installs packages in ./conda, to be run from /opt/conda.
fetch_conda() {
	micromamba create --quiet --yes --override-channels --channel conda-forge \
		--prefix "$PWD/conda" --relocate-prefix /opt/conda --always-copy "$@"
	rm -rf conda/include conda/share/doc conda/share/man
}

export -f fetch_jars fetch_conda

# quietly shows a command's output only if it fails.
quietly() {
	"$@" >"$work/log" 2>&1 || { tail -n 40 "$work/log" >&2; return 1; }
}

parent() {
	sed -n "s|^FROM $repo/||p" "$1/Dockerfile"
}

digest() {
	local from
	from=$(parent "$1")
	{
		[[ -z $from ]] || digest "$from"
		cat build.sh "$1"/*
	} | sha256sum | cut -c1-16
}

build() {
	local name=$1 from want have
	want=$(digest "$name")
	have=$(docker image inspect --format '{{index .Config.Labels "ferry.inputs"}}' "$repo/$name" 2>/dev/null) || true
	[[ $have != "$want" ]] || return 0

	from=$(parent "$name")
	[[ -z $from ]] || build "$from"

	echo "building $repo/$name" >&2
	cp -R "$name" "$work/$name"
	(cd "$work/$name" && quietly bash -euo pipefail fetch.sh)
	# Debian's Docker has no buildx, which BuildKit builds need.
	DOCKER_BUILDKIT=0 quietly docker build --force-rm --network none \
		--label "ferry.inputs=$want" --tag "$repo/$name" "$work/$name"
	quietly docker image prune --force --filter label=ferry.inputs
	rm -rf "${work:?}/$name"
}

[[ $# -gt 0 ]] || set -- kafka rabbitmq rocketmq activemq postgres redis
for name; do
	build "$name"
done
