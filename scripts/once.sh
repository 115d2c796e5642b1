# shellcheck shell=bash
# once FOLDER COMMAND...: runs COMMAND with FOLDER as its first argument, unless the same command
# has already filled that folder.
once() {
    local folder=$1
    shift
    [[ $(cat "$folder/.installed" 2>/dev/null) == "$*" ]] && return
    rm -rf "$folder"
    mkdir -p "$(dirname "$folder")"
    "$1" "$folder" "${@:2}"
    echo "$*" >"$folder/.installed"
}
