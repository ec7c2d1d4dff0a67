"""Runs the examples of the manual as a reader would: a page's blocks in order, in one shell.

The shell starts in an empty folder that has `examples`. What a block means:

    ```sh                      runs, and every command must succeed
    ```python                  runs as a script
    a first line `# job.toml`  saves a toml or python block under that name, for a later block
    ```output                  is the standard output of the block before. `...` matches any text
    ```text, ```mermaid        is no example
    <!-- not run: REASON -->   on the line before a block, leaves the block out

Each port that a page gives as `127.0.0.1:PORT` is replaced by a free one throughout the page.
"""

import contextlib
import os
import re
import signal
import sys
from pathlib import Path

import pytest

from harness import PARASHARD, ROOT, Workspace
from pages import PAGES, Block, blocks_in, name_of

DECIMAL = r"(\d+\.\d+)"
# Matrix products round differently on different processors.
TOLERANCE = 0.002


def examples_in(markdown: str) -> list[Block]:
    return [
        block
        for block in blocks_in(markdown)
        if block.language not in ("text", "mermaid") and not block.is_marked_not_run
    ]


def with_free_ports(markdown: str, work: Workspace) -> str:
    fixed = set(re.findall(r"127\.0\.0\.1:(\d{4,5})", markdown))
    free = {port: str(work.reserve_port()) for port in fixed}
    return re.sub(r"\b\d{4,5}\b", lambda number: free.get(number[0], number[0]), markdown)


def shell_command(block: Block, later: list[Block]) -> str:
    if block.language == "sh":
        return block.text
    here_document = f"<<'END_OF_BLOCK'\n{block.text}END_OF_BLOCK\n"
    if file := re.match(r"# (\w[\w-]*\.(?:toml|py))\n", block.text):
        assert any(file[1] in other.text for other in later), f"no block uses {file[1]}"
        return f"cat >{file[1]} {here_document}"
    assert block.language == "python", f"line {block.line}: name the block's file, or mark it"
    return f"cat >.example.py {here_document}python .example.py\n"


def matches(shown: str, printed: str) -> bool:
    pieces = re.split(rf"\.\.\.|{DECIMAL}", shown)
    # Text alternates with separators: a decimal number, or None for `...`.
    texts, separators = pieces[::2], pieces[1::2]
    pattern = re.escape(texts[0])
    for separator, text in zip(separators, texts[1:], strict=True):
        pattern += (DECIMAL if separator else ".*?") + re.escape(text)
    match = re.fullmatch(pattern, printed, re.DOTALL)
    numbers = [float(separator) for separator in separators if separator]
    return bool(match) and [*map(float, match.groups())] == pytest.approx(numbers, abs=TOLERANCE)


def run_examples(markdown: str, work: Workspace) -> None:
    script = "set -euo pipefail\n"
    outputs = []
    blocks = examples_in(with_free_ports(markdown, work))
    for index, block in enumerate(blocks):
        if block.language != "output":
            stdout = work.folder / f".line-{block.line}.out"
            command = shell_command(block, later=blocks[index + 1 :])
            script += f"echo '== line {block.line}' >&2\n{{\n{command}}} >'{stdout}'\n"
        else:
            outputs.append((block, stdout))

    (work.folder / "examples").symlink_to(ROOT / "examples")
    folders = [PARASHARD.parent, Path(sys.executable).parent, os.environ["PATH"]]
    if etcd := os.environ.get("PARASHARD_ETCD"):
        folders.append(Path(etcd).parent)
    path = ":".join(map(str, folders))
    try:
        work.run("bash", work.write(".page.sh", script), PATH=path, no_proxy="*").succeed()
    finally:
        # A page that fails leaves its background processes running.
        for pid in work.processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    for block, stdout in outputs:
        printed = stdout.read_text()
        assert matches(block.text, printed), f"line {block.line}: the output is\n{printed}"


# These two pages are about the source code, and their commands build it.
FOR_DEVELOPERS = [ROOT / "docs/architecture.md", ROOT / "docs/development.md"]
WITH_EXAMPLES = [
    page for page in PAGES if page not in FOR_DEVELOPERS and examples_in(page.read_text())
]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=name_of)
def test_examples_run(page: Path, work: Workspace) -> None:
    run_examples(page.read_text(), work)


@pytest.mark.parametrize(
    ("markdown", "complaint"),
    [
        ("```sh\nfalse\ntrue\n```\n", "== line 1"),
        ("\n```python\nraise KeyError\n```\n", "KeyError"),
        ("```toml\n[data]\n```\n", "name the block's file"),
        ("```toml\n# job.toml\n```\n", "no block uses job.toml"),
        ("<!-- not run: -->\n```sh\nfalse\n```\n", "== line 2"),
        ("```sh\necho AUC 0.71\n```\n```output\n... 0.72\n```\n", "the output is"),
        ("```sh\necho 11 rows\n```\n```output\n1 rows\n```\n", "the output is"),
    ],
)
def test_a_wrong_example_fails(markdown: str, complaint: str, work: Workspace) -> None:
    with pytest.raises(AssertionError, match=complaint):
        run_examples(markdown, work)
