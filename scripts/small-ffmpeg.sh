#!/bin/sh
# Builds in $1/lib the system's own version of FFmpeg's libraries, with only H.264 files and NVDEC.
# ingot-video loads them in place of the system's, which need some 200 others. Debian and Ubuntu.
set -eu
"$(dirname "$0")/install-packages.sh" dpkg-dev libffmpeg-nvenc-dev
mkdir -p "$1/work/lists/partial" "$1/work/sources"
prefix=$(cd "$1" && pwd)
cd "$prefix/work"
# The system's lists seldom have source packages, so apt is given a copy that does.
for file in /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources; do
  [ ! -e "$file" ] || sed 's/^deb /deb-src /; s/^Types:.*/Types: deb-src/' "$file" >"sources/${file##*/}"
done
set -- -qq -o Dir::Etc::SourceList=/dev/null -o "Dir::Etc::SourceParts=$PWD/sources" \
  -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD"
apt-get "$@" update
apt-get "$@" source ffmpeg
cd ffmpeg-*/
# The card decodes, so the processor's code need not be fast.
./configure --prefix="$prefix" --enable-shared --disable-static --disable-everything \
  --disable-autodetect --disable-programs --disable-doc --disable-debug --disable-asm \
  --disable-avfilter --disable-swresample --disable-postproc --optflags=-O1 \
  --enable-ffnvcodec --enable-cuda --enable-nvdec --enable-hwaccel=h264_nvdec \
  --enable-decoder=h264 --enable-parser=h264 --enable-demuxer=h264,mov --enable-protocol=file \
  >../configure.log
grep -q h264_nvdec ../configure.log || { echo "FFmpeg's configure left NVDEC out" >&2; exit 1; }
make -j "${JOBS:-$(nproc)}" install-libs >../make.log 2>&1 || { tail ../make.log >&2; exit 1; }
rm -rf "$prefix/work"
