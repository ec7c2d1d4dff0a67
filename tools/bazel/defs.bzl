"""The project's build macros."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def _files(units, suffixes, exclude = []):
    return native.glob([unit + suffix for unit in units for suffix in suffixes], exclude = exclude, allow_empty = True)

def library(name, units = ["*"], exclude = [], deps = [], **kwargs):
    """A library of the folder's sources, apart from its tests. Abseil is always at hand.

    Args:
      name: its name, which is the folder's unless the folder has several libraries.
      units: the names, with no suffix, of its headers and sources. By default, all in the folder.
      exclude: the units to leave out.
      deps: the libraries whose headers it includes.
      **kwargs: for cc_library.
    """
    others = _files(exclude + ["*_test"], [".h", ".cc"])
    cc_library(
        name = name,
        srcs = _files(units, [".cc"], others),
        hdrs = _files(units, [".h", ".inc"], others),
        deps = deps + ["@env//:abseil"],
        linkstatic = True,
        **kwargs
    )

# buildifier: disable=unnamed-macro
def unit_tests(deps, size = "medium", names = None, **kwargs):
    """A GoogleTest program for each file NAME.cc.

    Args:
      deps: the libraries whose headers they include.
      size: Bazel's size for each.
      names: the tests. By default, all in the folder whose names end in `_test`.
      **kwargs: for cc_test.
    """
    for name in names or [file.removesuffix(".cc") for file in native.glob(["*_test.cc"])]:
        cc_test(
            name = name,
            size = size,
            srcs = [name + ".cc"],
            features = ["test_code"],
            deps = deps + ["//tests/support:matchers", "@env//:gtest_main"],
            **kwargs
        )

def flatbuffer_library(name, includes = []):
    """The C++ header NAME_generated.h for the schema NAME.fbs.

    Args:
      name: the schema's name.
      includes: the names of the schemas in this package that it includes.
    """
    native.genrule(
        name = name + "_header",
        srcs = [schema + ".fbs" for schema in [name] + includes],
        outs = [name + "_generated.h"],
        cmd = " ".join([
            "$(location @env//:flatc) --cpp --cpp-std c++17 --scoped-enums --gen-object-api",
            "--gen-compare --keep-prefix -I . -o $(RULEDIR) $(location %s.fbs)" % name,
        ]),
        tools = ["@env//:flatc"],
        visibility = ["//tools/bazel/precompiled:__pkg__"],
    )
    cc_library(
        name = name,
        hdrs = [name + "_generated.h"],
        deps = [":" + schema for schema in includes] + ["@env//:flatbuffers"],
    )
