#!/bin/sh
# Builds in the folder $1 as much as this host has the libraries for, and installs nothing. libingot
# itself needs only a C compiler and CMake, which `pip install cmake` gives too.
set -eu
folder=$1
python=$(command -v "${2:-python3}")
command -v cmake >/dev/null || { echo "CMake is missing; install it with apt or pip" >&2; exit 1; }
mkdir -p "$folder"
for parts in "ON ON ON" "OFF ON ON" "OFF OFF ON" "OFF OFF OFF"; do
  # shellcheck disable=SC2086
  set -- $parts
  if cmake -S . -B "$folder" -DINGOT_BUILD_TESTS="$1" -DINGOT_BUILD_CLI="$2" \
    -DINGOT_BUILD_PYTHON="$3" -DPython_EXECUTABLE="$python" >"$folder/build.log" 2>&1 &&
    cmake --build "$folder" --parallel "$(nproc)" >>"$folder/build.log" 2>&1; then
    for file in ingot ingot-serve test_accelerator libsample_plugin.so python/ingot/_native.abi3.so; do
      [ -e "$folder/$file" ] ||
        echo "$folder/$file was not built, and its checks will fail; bring \`make gpu-kit\`'s file"
    done
    exit 0
  fi
done
cat "$folder/build.log" >&2
exit 1
