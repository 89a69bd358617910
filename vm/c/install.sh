#!/bin/sh
# Builds the C library, and installs it with its header and pkg-config file: install.sh PREFIX [CARGO FLAGS]
# LANEVM_BUILT names a folder that holds the built libraries already.
set -eu
prefix=${1:?usage: install.sh PREFIX [CARGO FLAGS]}
shift
here=$(cd "$(dirname "$0")" && pwd)

built=${LANEVM_BUILT:-}
if [ -z "$built" ]; then
    # A library that is asked for with no feature at all is optimised for size.
    case "$*" in
    *--features* | *-F* | *--all-features*) profile=library ;;
    *--no-default-features*) profile=small ;;
    *) profile=library ;;
    esac
    # Packed relocations save a thirtieth of the size. glibc loads them since 2.36.
    packing=
    case "$*${CARGO_BUILD_TARGET:+--target} $(getconf GNU_LIBC_VERSION 2>/dev/null)" in
    *--target[!-]*) ;;
    *"glibc 2.3"[6-9] | *"glibc 2."[4-9][0-9]) packing=-Clink-arg=-Wl,-z,pack-relative-relocs ;;
    esac
    # Only on x86-64 is there another emitter than Cranelift.
    [ "$(uname -m)" = x86_64 ] || set -- --config profile.library.package.cranelift-codegen.opt-level=3 "$@"
    # Cargo optimises across crates only if the Rust form of the library is left out.
    artifact=$(cargo rustc --profile $profile --crate-type staticlib,cdylib --manifest-path "$here/Cargo.toml" \
        --message-format json-render-diagnostics "$@" -- $packing)
    built=$(printf '%s\n' "$artifact" | sed -n 's|.*"\([^"]*\)/liblanevm_c\.a".*|\1|p')
fi

mkdir -p "$prefix/include" "$prefix/lib/pkgconfig"
install -m 644 "$here/include/lanevm.h" "$prefix/include/"
version=$(sed -n 's/^version = "\(.*\)"/\1/p' "$here/../../Cargo.toml")
sed "s/@VERSION@/$version/" "$here/lanevm.pc" >"$prefix/lib/pkgconfig/lanevm.pc"
install -m 644 "$built/liblanevm_c.a" "$prefix/lib/liblanevm.a"
if [ -f "$built/liblanevm_c.dylib" ]; then
    install "$built/liblanevm_c.dylib" "$prefix/lib/liblanevm.dylib"
else
    install -s "$built/liblanevm_c.so" "$prefix/lib/liblanevm.so.0"
    ln -sf liblanevm.so.0 "$prefix/lib/liblanevm.so"
fi
