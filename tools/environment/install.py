"""Installs an environment.yml with py-rattler, for machines that have no conda tool."""

import asyncio
import os
import sys
from pathlib import Path

import rattler


def read_lists(path: Path) -> dict[str, list[str]]:
    """Reads the top-level lists of plain strings that are all environment.yml holds."""
    lists: dict[str, list[str]] = {}
    current: list[str] = []
    for line in path.read_text().splitlines():
        text = line.partition("#")[0].strip()
        if text.endswith(":"):
            current = lists.setdefault(text.removesuffix(":"), [])
        elif text:
            current.append(text.removeprefix("- "))
    return lists


async def install(environment_file: Path, prefix: Path) -> None:
    lists = read_lists(environment_file)
    records = await rattler.solve(
        lists["channels"],
        lists["dependencies"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


if __name__ == "__main__":
    asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2])))
    # rattler's threads can crash an interpreter that shuts down around them.
    os._exit(0)
