"""elastic.py COMMAND...: starts two workers as torchrun does, and then both again."""

import os
import subprocess
import sys

for restart in range(2):
    job = {
        "TORCHELASTIC_RUN_ID": "none",
        "TORCHELASTIC_RESTART_COUNT": str(restart),
        "WORLD_SIZE": "2",
    }
    workers = [
        subprocess.Popen(
            [*sys.argv[1:], str(10 * restart + rank + 1)],
            env=os.environ | job | {"RANK": str(rank)},
            start_new_session=True,
        )
        for rank in range(2)
    ]
    assert [worker.wait() for worker in workers] == [0, 0]
