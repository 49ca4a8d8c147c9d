#!/bin/sh
# Usage: compile.sh deb|tarball|wheel x86_64|aarch64 FOLDER
# Compiles Ingot for a package, in FOLDER/KIND. The Python on the PATH builds a wheel.
set -eu
kind=$1
machine=$2
mkdir -p "$3"
folder=$(realpath "$3")
source=$(dirname "$(realpath "$0")")/..
export CMAKE_BUILD_PARALLEL_LEVEL="${JOBS:-$(nproc)}" CMAKE_GENERATOR="Unix Makefiles"
# The three kinds share most of their objects.
export CMAKE_C_COMPILER_LAUNCHER=ccache CCACHE_NOHASHDIR=1
CCACHE_BASEDIR=$(realpath "$source")
export CCACHE_BASEDIR

build() {
  cmake -S "$source" -B "$folder/$kind" --fresh --log-level=WARNING "$@" >/dev/null
  cmake --build "$folder/$kind" >/dev/null
}

# shellcheck source=packaging/toolchain.sh
. "$(dirname "$0")/toolchain.sh"
case $kind in
deb)
  # It uses the system's libraries.
  unset CMAKE_LIBRARY_PATH PKG_CONFIG_SYSROOT_DIR PKG_CONFIG_LIBDIR
  LDFLAGS=$hardened_linking
  build -DCMAKE_INSTALL_PREFIX=/usr
  ;;
tarball)
  set -- -DINGOT_SELF_CONTAINED=ON -DCMAKE_INSTALL_LIBDIR=lib
  [ "$machine" = "$(uname -m)" ] || set -- "$@" -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR="$machine"
  build "$@"
  ;;
wheel)
  rm -rf "$folder/wheel/CMakeCache.txt" "$folder/unrepaired"
  python -m build --wheel --no-isolation --outdir "$folder/unrepaired" -Cbuild-dir="$folder/wheel" \
    -Ccmake.define.INGOT_SELF_CONTAINED=ON "$source" >/dev/null
  ;;
esac
