#!/usr/bin/env bash
# stage.sh PREFIX [MODULE]: builds rexec and installs it in PREFIX, and Python's module as MODULE.
set -euo pipefail
prefix=$(realpath -m "${1:?usage: stage.sh PREFIX [MODULE]}")
module=${2:+$(realpath -m "$2")}
cd "$(dirname "$0")/.."

# shellcheck source=scripts/cargo-env.sh
source scripts/cargo-env.sh
# In one go, so that the command and the module share what they are built on.
cargo build --quiet --locked --release --workspace
built=${CARGO_TARGET_DIR:-target}/release

install -D --strip "$built/rexec" "$prefix/bin/rexec"
# Its symbols name rexec's own frames.
install -D "$built/librexec.so" "$prefix/lib/librexec.so"
[[ -z $module ]] || install -D --strip "$built/librexec_python.so" "$module"
cp -R api/. "$prefix"

generate() {
    # Whatever settings lie around here have no say.
    env -i "$built/rexec" avail --config /dev/null "${@:2}" | install -D -m 644 /dev/stdin "$prefix/share/$1"
}
generate man/man1/rexec.1 --man
generate bash-completion/completions/rexec --completions bash
generate zsh/site-functions/_rexec --completions zsh
generate fish/vendor_completions.d/rexec.fish --completions fish
