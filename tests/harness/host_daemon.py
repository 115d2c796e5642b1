"""The programs of a test cluster. `harness/cluster.py` starts them.

network ROOT COUNT      joins that many hosts by a bridge, until its stdin ends
host ROOT NAME          a host's first process, which runs commands as sshd would
on [OPTION] HOST WORDS  runs a shell command there, as ssh would
"""

import json
import os
import socket
import sys


def on(root, words):
    while words[0].startswith("-"):
        words.pop(0)
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address(root, words[0]))
        socket.send_fds(connection, [" ".join(words[1:]).encode()], [0, 1, 2])
        return int(connection.recv(8) or 255)


def address(root, name):
    """A socket's path may have only 107 bytes."""
    return f"/proc/self/fd/{os.open(root, os.O_PATH)}/{name}.socket"


def serve(connection, environment, folder):
    import subprocess

    command, streams, _, _ = socket.recv_fds(connection, 1 << 18, 3)
    stdin, stdout, stderr = streams
    process = subprocess.Popen(
        ["bash", "-c", command],
        cwd=folder,
        env=environment,
        stdin=stdin,
        stdout=stdout,
        stderr=stderr,
        start_new_session=True,
    )
    for stream in streams:
        os.close(stream)
    status = process.wait()
    connection.send(str(status if status >= 0 else 128 - status).encode())


def host(root, name):
    import signal
    import subprocess
    import time
    import uuid

    with open(f"{root}/{name}.json") as file:
        settings = json.load(file)
    with open(f"{root}/{name}.boot", "w") as file:
        print(uuid.uuid4(), file=file)
    socket.sethostname(name)
    mounts = "mount --bind $0.boot /proc/sys/kernel/random/boot_id; mount -t tmpfs none /dev/shm"
    subprocess.run(["sh", "-ec", mounts, f"{root}/{name}"], check=True)
    folder = f"{root}/job"
    client = subprocess.Popen([settings["client"], f"{root}/server", folder], env=settings["nfs"])
    while not os.path.ismount(folder):
        assert client.poll() is None
        time.sleep(0.01)
    # Orphans come to this process.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(address(root, name))
    listener.listen(64)
    print(flush=True)
    while True:
        connection, _ = listener.accept()
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            serve(connection, settings["environment"] | {"NFS_CLIENT": str(client.pid)}, folder)
            os._exit(0)
        connection.close()


def network(root, count):
    import subprocess

    def shell(script):
        subprocess.run(["sh", "-ec", script], check=True)

    numbers = range(1, int(count) + 1)
    with open(f"{root}/hosts", "w") as file:
        file.write("127.0.0.1 localhost\n" + "".join(f"10.77.0.{n} h{n}\n" for n in numbers))
    shell(f"mount --bind {root}/hosts /etc/hosts; ip link add br0 up type bridge")
    for n in numbers:
        apart = ["unshare", "--uts", "--net", "--mount", "--pid", "--fork", "--mount-proc"]
        apart += ["--time", f"--monotonic={1000 * n}", f"--boottime={1000 * n}"]
        daemon = [sys.executable, "-S", __file__, "host", root, f"h{n}"]
        first = subprocess.Popen(
            [*apart, *daemon], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE
        )
        assert first.stdout.readline()
        shell(f"""ip link add v{n} up master br0 type veth peer name eth0 netns {first.pid}
            nsenter -t {first.pid} -n sh -ec 'ip link set lo up; ip link set eth0 up
                ip address add 10.77.0.{n}/24 dev eth0'""")
    print("ready", flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    _, role, root, *rest = sys.argv
    sys.exit(
        on(root, rest) if role == "on" else {"host": host, "network": network}[role](root, *rest)
    )
