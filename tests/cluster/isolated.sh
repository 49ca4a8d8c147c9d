#!/bin/sh
# Runs a command where the only network is loopback, and where no process outlives it. Ray opens
# some ports on every interface.
set -eu
PATH=$PATH:/usr/sbin:/sbin
walls='--map-root-user --net --pid --fork --kill-child --mount-proc'

# shellcheck disable=SC2086  # The list is meant to split.
if unshare $walls ip link set lo up 2>/dev/null; then
  exec unshare $walls sh -c 'ip link set lo up && "$@"; exit $?' sh "$@"
fi
if [ -z "${SHARE_NETWORK:-}" ]; then
  echo "This system allows no user namespaces. Set SHARE_NETWORK=1 to test on the host's network," >&2
  echo "where other machines may reach some of Ray's ports." >&2
  exit 1
fi
exec "$@"
