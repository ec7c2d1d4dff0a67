"""`python -m parashard.distributed.launch` is `parashard launch`, with this Python for scripts."""

import os
import sys
from pathlib import Path

if __name__ == "__main__":
    _command = Path(__file__).parents[1] / "_bin" / "parashard"
    os.execve(
        _command,
        ["parashard", "launch", *sys.argv[1:]],
        os.environ | {"_PARASHARD_PYTHON": sys.executable},
    )
