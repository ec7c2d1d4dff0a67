"""The distribution's metadata, from pyproject.toml."""

import runpy
import shutil
import sys
from pathlib import Path
from typing import Any

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

ROOT = Path(__file__).parents[2]

_VERSION: str = runpy.run_path(str(ROOT / "python/parashard/_version.py"))["__version__"]
_PROJECT: dict[str, Any] = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
_FIELDS = {
    "name": "Name",
    "description": "Summary",
    "license": "License-Expression",
    "requires-python": "Requires-Python",
}
_OTHER_KEYS = {"dependencies", "dynamic", "optional-dependencies", "readme", "scripts"}

# How the names of the distribution's files begin.
STEM = f"{_PROJECT['name']}-{_VERSION}"


def core_metadata() -> str:
    """The text of METADATA and PKG-INFO."""
    if unknown := sorted(_PROJECT.keys() - _FIELDS.keys() - _OTHER_KEYS):
        raise ValueError(f"pyproject.toml: teach tools/wheel/metadata.py project.{unknown[0]}")
    lines = ["Metadata-Version: 2.4", f"Version: {_VERSION}", "License-File: LICENSE"]
    lines += [f"{field}: {_PROJECT[key]}" for key, field in _FIELDS.items()]
    lines += [f"Requires-Dist: {needed}" for needed in _PROJECT["dependencies"]]
    for extra, requirements in _PROJECT["optional-dependencies"].items():
        lines.append(f"Provides-Extra: {extra}")
        lines += [f'Requires-Dist: {needed}; extra == "{extra}"' for needed in requirements]
    lines.append("Description-Content-Type: text/markdown")
    return "\n".join([*lines, "", (ROOT / _PROJECT["readme"]).read_text("utf-8")])


def write_dist_info(parent: Path) -> Path:
    """Makes the .dist-info folder in `parent`, without RECORD and the libraries' licences."""
    folder = parent / f"{STEM}.dist-info"
    (folder / "licenses").mkdir(parents=True)
    shutil.copyfile(ROOT / "LICENSE", folder / "licenses/LICENSE")
    (folder / "METADATA").write_text(core_metadata(), "utf-8")
    (folder / "WHEEL").write_text(
        "Wheel-Version: 1.0\nGenerator: parashard\nRoot-Is-Purelib: false\n"
        "Tag: cp310-abi3-manylinux_2_28_x86_64\n"
    )
    scripts = "".join(f"{name} = {target}\n" for name, target in _PROJECT["scripts"].items())
    (folder / "entry_points.txt").write_text(f"[console_scripts]\n{scripts}")
    return folder
