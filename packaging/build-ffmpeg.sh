#!/bin/sh
# Usage: build-ffmpeg.sh x86_64|aarch64 FOLDER
# Builds a small FFmpeg under the LGPL from FOLDER/sources, and installs it in FOLDER/root. Debian's
# own build is under the GPL, and needs over a hundred other libraries.
set -eu
machine=$1
folder=$(realpath "$2")
# shellcheck source=packaging/toolchain.sh
. "$(dirname "$0")/toolchain.sh"

decoders=h264,hevc,mpeg4,mpeg2video,mpeg1video,mjpeg,vp8,vp9,libdav1d,h263,flv,msmpeg4v1
decoders=$decoders,msmpeg4v2,msmpeg4v3,wmv1,wmv2,wmv3,vc1,ffv1,rawvideo
demuxers=mov,matroska,avi,asf,flv,live_flv,mpegts,mpegps,mpegvideo,m4v,h264,hevc,ivf,obu,mjpeg,mpjpeg
demuxers=$demuxers,image2,image_jpeg_pipe,yuv4mpegpipe,rtsp,rtp,sdp,hls,dhav,wav
# The parsers for sound, and the AAC decoder, tell FFmpeg what a sound track is without a wait.
parsers=h264,hevc,mpeg4video,mpegvideo,mjpeg,vp8,vp9,av1,h263,vc1,aac,ac3,mpegaudio
nvdec=h264_nvdec,hevc_nvdec,mpeg4_nvdec,mpeg2_nvdec,mjpeg_nvdec,vp8_nvdec,vp9_nvdec,vc1_nvdec

rm -rf "$folder/ffmpeg"
dpkg-source --no-check --no-copy --extract "$folder"/sources/ffmpeg_*.dsc "$folder/ffmpeg" >/dev/null
cd "$folder/ffmpeg"
patch --silent -p1 <"$packaging/ffmpeg-certificates.patch"

cross=
[ "$machine" = "$(uname -m)" ] || cross="--cross-prefix=$triplet- --arch=$machine --target-os=linux"
# shellcheck disable=SC2086  # The flags are meant to split.
./configure $cross --cc="$(command -v ccache >/dev/null && echo ccache) $CC" --pkg-config=pkg-config \
  --prefix=/usr --libdir="/usr/lib/$triplet" --enable-shared --disable-static --disable-debug \
  --disable-autodetect --disable-everything --disable-programs --disable-doc --disable-avfilter \
  --disable-swresample --disable-postproc --optflags=-O2 \
  --enable-openssl --enable-zlib --enable-libdav1d --enable-ffnvcodec --enable-nvdec \
  --enable-decoder=$decoders,aac --enable-demuxer=$demuxers --enable-parser=$parsers \
  --enable-hwaccel=$nvdec --enable-encoder=mpeg4 --enable-muxer=mp4,matroska --enable-indev=v4l2 \
  --enable-bsf=extract_extradata \
  --enable-protocol=file,pipe,http,https,httpproxy,tcp,udp,tls,rtp,srtp,rtmp,rtmps,crypto >configure.txt
make -j"${JOBS:-$(nproc)}" >make.txt 2>&1 || { tail -n 20 make.txt >&2; exit 1; }
make -s install-libs install-headers DESTDIR="$root" >/dev/null
