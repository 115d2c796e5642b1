# shellcheck shell=bash
# Source this from bash or zsh to use the rexec that it came with, wherever that has been moved.

# zsh gives a sourced file's name in $0.
REXEC_ROOT=$(dirname "$(readlink -f "${BASH_SOURCE[0]:-$0}")")
export REXEC_ROOT
export PATH=$REXEC_ROOT/bin:$PATH
# The empty entry stands for the system's pages.
export MANPATH=$REXEC_ROOT/share/man:${MANPATH-}
export CMAKE_PREFIX_PATH=$REXEC_ROOT${CMAKE_PREFIX_PATH:+:$CMAKE_PREFIX_PATH}
export PKG_CONFIG_PATH=$REXEC_ROOT/share/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}

if [[ $- == *i* && -n ${BASH_VERSION-} ]]; then
    # shellcheck source=/dev/null
    source "$REXEC_ROOT/share/bash-completion/completions/rexec"
elif [[ -n ${ZSH_VERSION-} ]]; then
    FPATH=$REXEC_ROOT/share/zsh/site-functions:$FPATH
fi
