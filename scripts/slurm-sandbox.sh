#!/usr/bin/env bash
# Runs a command as root with only a loopback, and with a freezer cgroup of its own for all cgroups.
# Its processes end with it.
set -euo pipefail

case ${SANDBOX_STAGE:-} in
'')
    SANDBOX_STAGE=cgroup exec unshare --mount "$0" "$@"
    ;;
cgroup)
    mount -t tmpfs none /sys/fs/cgroup
    mkdir /sys/fs/cgroup/freezer
    mount -t cgroup -o freezer none /sys/fs/cgroup/freezer
    own=/sys/fs/cgroup/freezer$(sed -n 's/^[0-9]*:freezer://p' /proc/self/cgroup)/rexec-test-$$
    mkdir "$own"
    trap 'find "$own" -depth -type d -delete' EXIT
    (
        echo "$BASHPID" >"$own/cgroup.procs"
        SANDBOX_STAGE=inside exec unshare --cgroup --net --uts --pid --kill-child --mount-proc "$0" "$@"
    )
    ;;
inside)
    umount /sys/fs/cgroup/freezer
    mount -t cgroup -o freezer none /sys/fs/cgroup/freezer
    hostname localhost
    ip link set lo up
    # Without a second address, glibc takes IPv4 to be absent.
    ip address add 127.0.0.2/8 dev lo
    "$@"
    ;;
esac
