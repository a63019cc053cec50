#!/usr/bin/env bash
# Installs Debian's Chromium, for the console's browser test, unless one is on
# PATH or FERRY_CHROMIUM names one. Installing needs root.
set -euo pipefail

if ! command -v "${FERRY_CHROMIUM:-chromium}" >/dev/null; then
	if [[ -n ${FERRY_CHROMIUM:-} ]]; then
		echo "FERRY_CHROMIUM is $FERRY_CHROMIUM, which is not a program" >&2
		exit 1
	fi
	echo "installing chromium" >&2
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends chromium fonts-liberation >/dev/null </dev/null
fi
