"""Every relative link in the Markdown pages leads to a file, and to a heading if it names one."""

from pathlib import Path

import pytest

from harness import ROOT
from pages import PAGES, anchors_in, links_in, name_of


def broken_links(page: Path) -> list[str]:
    def resolves(link: str) -> bool:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors_in(target.read_text()))

    return [link for link in links_in(page.read_text()) if "://" not in link and not resolves(link)]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page: Path) -> None:
    assert broken_links(page) == []


def test_a_missing_file_or_heading_is_found(tmp_path: Path) -> None:
    page = tmp_path / "a.md"
    page.write_text("# [A] `b.c`\n[1](#a-bc) [2](b.md) [3](a.md#job)\n```toml\n# job\n```\n")
    assert broken_links(page) == ["b.md", "a.md#job"]


def test_the_readme_links_to_every_page_of_the_manual() -> None:
    linked = {link.partition("#")[0] for link in links_in((ROOT / "README.md").read_text())}
    assert {name_of(page) for page in ROOT.glob("docs/**/*.md")} - linked == set()
