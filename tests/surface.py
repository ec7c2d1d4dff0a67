"""Describes the package's public names, to compare them with a checked-in list.

A released name is kept for good, so a list may only gain lines and optional parameters.
"""

import dataclasses
import dis
import enum
import importlib
import inspect
from pathlib import Path

import parashard

# These load only on demand, so `import *` must not name them.
LAZY = {
    "parashard.distributed",
    "parashard.distributed.fleet",
    "parashard.distributed.launch",
    "parashard.torch",
}
# Records that calls return. Users make none.
RECORDS = {"Group", "TrainResult", "WorkerInfo"}
PROTOCOLS = {"__enter__", "__exit__", "__getattr__", "__iter__", "__len__"}


def public_modules(with_torch):
    """The names of either those that need PyTorch or the others."""
    package = Path(parashard.__file__).parent
    paths = (file.relative_to(package.parent).with_suffix("") for file in package.rglob("*.py"))
    names = (".".join(path.parts).removesuffix(".__init__") for path in paths)
    return sorted(
        name
        for name in names
        if "._" not in name and name.startswith("parashard.torch") == with_torch
    )


def check_only_all_is_public(module_name):
    module = importlib.import_module(module_name)
    public = {
        name for name in vars(module) if _is_public(name) and f"{module_name}.{name}" not in LAZY
    }
    assert public == set(getattr(module, "__all__", ()))


def describe(module_names):
    """One line for each name. It is the same on every version of Python."""
    lines = []
    for module_name in module_names:
        module = importlib.import_module(module_name)
        lines.append(f"module {module_name}")
        for name in sorted(getattr(module, "__all__", ())):
            value = getattr(module, name)
            if inspect.isclass(value):
                lines.append(f"  class {name}{_constructor(value)}{_foreign_base(value)}")
                lines += [f"    {member}" for member in _members(value)]
            else:
                lines.append(f"  {name}{_parameters(value) if callable(value) else ''}")
    return lines


def _is_public(name):
    return not name.startswith("_")


def _is_own(kind):
    return kind.__module__.partition(".")[0] == "parashard"


def _parameters(function, is_method=False):
    given = list(inspect.signature(function).parameters.values())[is_method:]
    return str(inspect.Signature([one.replace(annotation=one.empty) for one in given]))


def _constructor(kind):
    """Empty if it is Python's own, or is private: a record's, or one that takes nothing by name."""
    if kind.__name__ in RECORDS:
        return ""
    if issubclass(kind, enum.Enum) or not inspect.isfunction(kind.__init__):
        return ""
    parameters = _parameters(kind.__init__, is_method=True)
    return "" if parameters.endswith("/)") else parameters


def _foreign_base(kind):
    base = next(base for base in kind.__mro__ if not _is_own(base))
    return "" if base is object else f": {base.__name__}"


def _members(kind):
    if issubclass(kind, enum.Enum):
        return [f"{name} = {member.value}" for name, member in kind.__members__.items()]
    members = {}
    for base in filter(_is_own, reversed(kind.__mro__)):
        members |= dict.fromkeys(_attributes(base), "")
        for name, value in vars(base).items():
            if isinstance(value, property):
                members[name] = "" if value.fset else " (read-only)"
            elif inspect.isfunction(value):
                members[name] = _parameters(value, is_method=True)
            else:
                members[name] = ""
    return [
        name + members[name] for name in sorted(members) if _is_public(name) or name in PROTOCOLS
    ]


def _attributes(kind):
    """Those that its own constructor gives an instance."""
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    constructor = vars(kind).get("__init__")
    instructions = dis.get_instructions(constructor) if constructor else ()
    return [one.argval for one in instructions if one.opname == "STORE_ATTR"]
