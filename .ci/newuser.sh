#!/usr/bin/env bash
# Gets the last commit as a new user would, in modules outside the checkout: from
# a clone, from a git URL and from a module zip. Each runs the README's program.
set -euo pipefail
cd "$(dirname "$0")/.."

module=$(go list -m)
commit=$(git rev-parse --short=12 HEAD)
cache=$(go env GOMODCACHE)
proxy=$(go env GOPROXY)
work=$(mktemp -d)
clone=$work/ferry
# A version names its commit, so that the module cache can never answer with another.
git_version=v0.0.0-git-$commit
zip_version=v0.0.0-zip-$commit

step() { printf '\n-- %s (at %d s)\n' "$1" "$SECONDS"; }
fail() { echo "newuser: $*" >&2; exit 1; }

# The module cache is the shared one, since compiled dependencies are reused only
# at the same paths. What this script put there goes again.
clean_up() {
	local version origin
	for version in "$git_version" "$zip_version"; do
		[ ! -d "$cache/$module@$version" ] || chmod -R u+w "$cache/$module@$version"
		rm -rf "$cache/$module@$version" "$cache/cache/download/$module/@v/$version".*
	done
	rm -f "$cache/cache/download/$module/@v/list"
	for origin in $(grep -lsF "https://$module" "$cache"/cache/vcs/*.info); do
		rm -rf "${origin%.info}" "${origin%.info}".{info,lock}
	done
	rm -rf "$work"
}
trap clean_up EXIT

# block LANGUAGE HEADING prints the README's first such block under the heading.
block() {
	awk -v fence='```'"$1" -v heading="$2" '
		{ sub(/\r$/, "") }
		$0 == heading { under = 1 }
		inside && $0 == "```" { exit }
		inside { print }
		under && $0 == fence { inside = 1 }' "$clone/README.md"
}

new_program() {
	mkdir "$work/$1"
	cd "$work/$1"
	block go '# Ferry' >main.go
}

expect() { [ "$2" = "$1" ] || fail "got \"$2\", want \"$1\""; echo "$2"; }

# use VERSION gets that version, runs the program, and installs and runs the binary.
use() {
	new_program "$1"
	go mod init hello
	go get "$module@$1"
	go mod tidy
	go build
	expect "got hello" "$(./hello)"

	GOBIN=$PWD go install "$module/cmd/ferry@$1"
	expect "ferry version $1" "$(./ferry --version)"
	./ferry pub --url file:./bus queue:jobs "kept on disk"
	expect "kept on disk" "$(./ferry sub --url file:./bus queue:jobs --raw)"
}

git clone --quiet --no-checkout . "$clone"
git -C "$clone" checkout --quiet --detach "$commit"

# From here on, git takes the clone for the module's address and reaches no host.
export GIT_CONFIG_GLOBAL=$work/gitconfig GIT_ALLOW_PROTOCOL=file
git config --global "url.file://$clone.insteadOf" "https://$module"
GONOSUMDB=$module,$(go env GONOSUMDB)
export GONOSUMDB GOWORK=off

step "from a clone, by the README's commands"
new_program hello
expect "got hello" "$(bash -e <(block sh '## Install'))"

step "a program on mem:// links no broker client, storage engine or gRPC"
expect "github.com/alecthomas/participle/v2 $module golang.org/x/sync hello" \
	"$(go list -deps -f '{{with .Module}}{{.Path}}{{end}}' . | LC_ALL=C sort -u | xargs)"

step "from a git URL"
git -C "$clone" tag "$git_version"
GONOPROXY=$module,$(go env GONOPROXY) use "$git_version"

step "from a module zip"
versions=$work/proxy/$module/@v
mkdir -p "$versions"
# A module's zip leaves out the modules nested in it.
mapfile -t nested < <(git -C "$clone" ls-files '*/go.mod' | sed 's|^|:!|; s|/go.mod$||')
git -C "$clone" archive --prefix "$module@$zip_version/" -o "$versions/$zip_version.zip" HEAD -- . "${nested[@]}"
cp "$clone/go.mod" "$versions/$zip_version.mod"
echo "{\"Version\": \"$zip_version\"}" >"$versions/$zip_version.info"
echo "$zip_version" >"$versions/list"
GOPROXY=file://$work/proxy,$proxy use "$zip_version"

step "done"
