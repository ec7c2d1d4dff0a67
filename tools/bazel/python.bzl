"""Builds Python extension modules, once for each ABI."""

load("@rules_cc//cc:defs.bzl", "cc_binary")

# By the repository of its headers, how the name of an ABI's modules ends. nanobind can use the
# stable ABI from Python 3.12 on.
MODULE_SUFFIXES = {
    "python310": ".cpython-310-x86_64-linux-gnu.so",
    "python311": ".cpython-311-x86_64-linux-gnu.so",
    "python_stable": ".abi3.so",
}

def python_module(name, exports, deps, **kwargs):
    """A nanobind module NAME + SUFFIX for each ABI. Wildcards match only the stable ABI's.

    Args:
      name: the module's name.
      exports: its linker version script.
      deps: its dependencies, apart from nanobind.
      **kwargs: for cc_binary.
    """
    for repository, suffix in MODULE_SUFFIXES.items():
        cc_binary(
            name = name + suffix,
            # Other extensions may hold other versions of the same inline code.
            linkopts = ["-Wl,--version-script=$(location %s)" % exports],
            linkshared = True,
            tags = [] if repository == "python_stable" else ["manual"],
            deps = deps + [exports, "@%s//:nanobind" % repository],
            **kwargs
        )
