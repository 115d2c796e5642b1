"""Reading a recording as docs/recording.md says, with protoc and zstd and none of rexec's code."""

import re
import struct
import subprocess
import zlib

from harness import ROOT
from harness.build import build
from harness.mpis import OPEN_MPI

PROTO = ROOT / "docs/recording.proto"
MESSAGES = {
    1: "Checkpoint",
    2: "Retired",
    3: "SegmentHeader",
    5: "Symbols",
    6: "Index",
    7: "WrapUp",
}
HEADER = struct.Struct("<4sHHQQQII")


def messages(file):
    """Each as its name and its text. A checkpoint is followed by padding."""
    data = file.read_bytes()
    while data.startswith(b"RXEC"):
        _, _, kind, _, _, _, length, checksum = HEADER.unpack_from(data)
        payload = data[HEADER.size :][:length]
        assert zlib.crc32(data[: HEADER.size - 4] + payload) == checksum
        data = data[HEADER.size + length :] if kind != 1 else b""
        if kind in MESSAGES:
            content = subprocess.check_output(["zstd", "-d"], input=payload)
            protoc = ["protoc", f"-I{PROTO.parent}", PROTO, f"--decode=rexec.{MESSAGES[kind]}"]
            yield MESSAGES[kind], subprocess.check_output(protoc, input=content).decode()


def test_it_is_what_the_generator_writes():
    assert subprocess.check_output([ROOT / "scripts/generate_proto.py"]) == PROTO.read_bytes()


def test_it_names_every_field_of_new_and_old_recordings(here):
    here.mpirun(OPEN_MPI, 2, "-io", "-memory", build("../../examples/ring_c.c", mpi=OPEN_MPI))
    samples = (ROOT / "tests/recordings").glob("*/*")
    files = [it for run in [*here.runs(), *samples] for it in run.rglob("[!.]*") if it.is_file()]
    read = [message for file in files for message in messages(file)]
    assert {name for name, _ in read} >= set(MESSAGES.values()) - {"Index"}
    text = "".join(text for _, text in read)
    # protoc shows a field that it does not know by its number.
    assert not re.findall(r"(?m)^ *\d+[: ].*", text)
    assert re.search(r'function: "MPI_Send"\s+category: CATEGORY_MPI', text)
