# shellcheck shell=sh
# Sourced, with `machine` (x86_64 or aarch64) and `folder` set. It points compilers and pkg-config
# at the libraries that fetch-libraries.sh left in that folder, and at no others.
# shellcheck disable=SC2154
packaging=$(dirname "$(realpath "$0")")
triplet=$machine-linux-gnu
root=$folder/root
libraries=$root/usr/lib/$triplet

export CC="$triplet-gcc"
export CFLAGS="-fstack-protector-strong -D_FORTIFY_SOURCE=2"
hardened_linking=-Wl,-z,relro,-z,now,--as-needed
export LDFLAGS="$hardened_linking -L$libraries -Wl,-rpath-link,$libraries:$root/lib/$triplet"
LDFLAGS="$LDFLAGS -Wl,--wrap=hypot,--wrap=arc4random,--wrap=arc4random_buf $folder/older_glibc.o"
LDFLAGS="$LDFLAGS -lm"
export CMAKE_LIBRARY_PATH="$libraries"
export PKG_CONFIG=pkg-config PKG_CONFIG_PATH='' PKG_CONFIG_SYSROOT_DIR="$root"
export PKG_CONFIG_LIBDIR="$libraries/pkgconfig:$root/usr/share/pkgconfig"
export PKG_CONFIG_ALLOW_SYSTEM_CFLAGS=1 PKG_CONFIG_ALLOW_SYSTEM_LIBS=1

"$CC" -O2 -fPIC -c "$packaging/older_glibc.c" -o "$folder/older_glibc.o"
