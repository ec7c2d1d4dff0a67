"""Reads the project's Markdown pages: their code blocks, links and headings."""

import re
from dataclasses import dataclass
from pathlib import Path

from harness import ROOT

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("tests/**/*.md")])

_BLOCK = re.compile(
    r"^(?P<mark><!-- not run: \S.*? -->\n)?```(?P<language>\w*)\n(?P<text>(?s:.*?))^```$",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    text: str
    is_marked_not_run: bool


def name_of(page: Path) -> str:
    return str(page.relative_to(ROOT))


def blocks_in(markdown: str) -> list[Block]:
    return [
        Block(
            line=markdown.count("\n", 0, match.start("language")) + 1,
            language=match["language"],
            text=match["text"],
            is_marked_not_run=bool(match["mark"]),
        )
        for match in _BLOCK.finditer(markdown)
    ]


def links_in(markdown: str) -> list[str]:
    prose = re.sub(r"`[^`\n]*`", "", _BLOCK.sub("", markdown))
    return re.findall(r"\]\(([^)]*)\)", prose)


def anchors_in(markdown: str) -> set[str]:
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", _BLOCK.sub("", markdown), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}
