#!/bin/sh
# Usage: fetch-libraries.sh amd64|arm64 FOLDER
# Unpacks Debian's builds of the libraries that we bundle into FOLDER/root, and fetches FFmpeg's
# source into FOLDER/sources. apt keeps its state in FOLDER, so the system gains no
# foreign architecture.
set -eu
architecture=$1
table=$(dirname "$(realpath "$0")")/bundled.txt
mkdir -p "$2"
cd "$2"
rm -rf apt debs root sources
mkdir -p apt/lists/partial apt/cache apt/empty debs root sources

# shellcheck disable=SC2016  # apt expands these.
apt-get indextargets --format '$(REPO_URI) $(RELEASE)' 'Origin: Debian' 'Component: main' |
  grep -E ' (bookworm|oldstable|oldoldstable)(-security|-updates)?$' | sort -u |
  sed 's/.*/deb & main\ndeb-src & main/' >apt/sources.list
if [ ! -s apt/sources.list ]; then
  echo "The packages are built on Debian 12. Use it, in a container if need be, and run apt-get update." >&2
  exit 1
fi
cat >apt/apt.conf <<EOF
Dir::Etc::SourceList "$PWD/apt/sources.list";
Dir::Etc::SourceParts "$PWD/apt/empty";
Dir::State::Lists "$PWD/apt/lists";
Dir::State::status "/dev/null";
Dir::Cache "$PWD/apt/cache";
Dir::Cache::pkgcache "pkgcache.bin";
APT::Architecture "$architecture";
APT::Sandbox::User "$(id -un)";
Acquire::Languages "none";
EOF
apt="apt-get -qq -c $PWD/apt/apt.conf -o APT::Architectures=$architecture"
$apt update

column() { sed '/^#/d' "$table" | awk -F ' *[|] *' "$1"; }
# shellcheck disable=SC2016,SC2046  # awk expands these, and the lists are meant to split.
(cd debs && $apt download $(column '{print $4}'))
for deb in debs/*.deb; do
  dpkg-deb --extract "$deb" root
  # shellcheck disable=SC2016
  dpkg-deb --show --showformat '${source:Package} ${source:Version}\n' "$deb"
done | sort -u >versions.txt
find root -lname '/*' | while read -r link; do
  ln -sfnr "root$(readlink "$link")" "$link"
done
# pkg-config does not name the folder of an architecture's own headers.
cp -R root/usr/include/*-linux-gnu/* root/usr/include

(cd sources && $apt source --download-only ffmpeg)
sed -n 's/^Version: /ffmpeg /p' sources/ffmpeg_*.dsc | head -n 1 >>versions.txt
