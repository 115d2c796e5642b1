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

from_conda_forge() {
    if ! command -v micromamba >/dev/null; then
        echo "$2 needs micromamba: see https://mamba.readthedocs.io" >&2
        exit 1
    fi
    micromamba create --quiet --yes --no-pyc --override-channels --channel conda-forge --prefix "$@"
}

from_pypi() {
    python3 -m venv "$1"
    "$1/bin/pip" install --quiet --disable-pip-version-check --no-compile --only-binary :all: "${@:2}"
}
