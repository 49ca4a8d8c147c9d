#!/bin/sh
# Installs those of the named Debian packages that are missing, and says so first.
set -eu

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian or Ubuntu; make sure that you have the equivalents of: $*" >&2
  exit 0
fi

missing=
for package in "$@"; do
  dpkg-query --show --showformat='${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed' ||
    missing="$missing $package"
done
[ -n "$missing" ] || exit 0

sudo=
if [ "$(id -u)" -ne 0 ]; then
  if ! command -v sudo >/dev/null; then
    echo "Packages are missing. As root, run: apt-get install$missing" >&2
    exit 1
  fi
  sudo=sudo
fi
echo "Installing with ${sudo:+sudo }apt-get:$missing" >&2
$sudo apt-get update -qq
# shellcheck disable=SC2086  # The list is meant to split.
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends --no-remove \
  $missing >/dev/null
