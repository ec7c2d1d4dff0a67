"""Runs the `parashard` command inside this Python. See tools/cli/commands/python_host.h."""

import os
import sys
from typing import NoReturn

from parashard import _arrow, _core, _export


def main() -> NoReturn:
    # Standard output carries the command's results, so what a model prints must go elsewhere.
    sys.stdout = sys.stderr
    arguments = [b"parashard", *map(os.fsencode, sys.argv[1:])]
    sys.exit(_core.run_command(arguments, _arrow.open_file, _export.write))
