#!/bin/sh
# Usage: make-deb.sh VERSION BUILD OUT
# Makes a .deb in OUT from the finished build in BUILD. It bundles nothing.
set -eu
version=$1
packaging=$(dirname "$(realpath "$0")")
deploy=$packaging/../deploy
maintainer=${INGOT_MAINTAINER:-Ingot maintainers <maintainers@ingot.example>}
architecture=$(dpkg --print-architecture)
mkdir -p "$3"
out=$(realpath "$3")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
umask 022

tree=$scratch/debian/ingot
DESTDIR=$tree cmake --install "$2" --prefix /usr --strip >/dev/null
cd "$tree"
strip --remove-section=.comment --remove-section=.note usr/bin/* "$(find usr/lib -name 'libingot.so*' -type f)"
mv usr/share/zsh/site-functions usr/share/zsh/vendor-completions
gzip -9n usr/share/man/man1/*
put() { install -D -m "$1" "$2" "$3"; }
put 644 "$deploy/systemd/ingot.service" lib/systemd/system/ingot.service
put 644 "$deploy/systemd/ingot.default" etc/default/ingot
put 644 "$packaging/debian/copyright" usr/share/doc/ingot/copyright
put 644 "$packaging/debian/lintian-overrides" usr/share/lintian/overrides/ingot
printf 'ingot (%s) unstable; urgency=medium\n\n  * Release %s.\n\n -- %s  %s\n' "$version" "$version" \
  "$maintainer" "$(date -R -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}")" | gzip -9n >usr/share/doc/ingot/changelog.gz

for script in postinst prerm postrm; do put 755 "$packaging/debian/$script" "DEBIAN/$script"; done
echo /etc/default/ingot >DEBIAN/conffiles
echo activate-noawait ldconfig >DEBIAN/triggers
echo "libingot 0 ingot (>= $version)" >DEBIAN/shlibs
find lib usr -type f -exec md5sum {} + >DEBIAN/md5sums

cd "$scratch"
sed "s/@MAINTAINER@/$maintainer/" "$packaging/debian/control" >debian/control
gzip -dc "$tree/usr/share/doc/ingot/changelog.gz" >debian/changelog
dpkg-shlibdeps --warnings=0 "$tree"/usr/bin/*
dpkg-gencontrol -P"$tree"
dpkg-deb --root-owner-group --build "$tree" "$out/ingot_${version}_$architecture.deb" >/dev/null
