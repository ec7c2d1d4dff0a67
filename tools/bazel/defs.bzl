"""The project's build macros."""

load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

def library(name, deps = [], srcs = None, hdrs = None, **kwargs):
    """A library of NAME.h and, if it exists, NAME.cc. Abseil is always at hand."""
    cc_library(
        name = name,
        srcs = native.glob([name + ".cc"], allow_empty = True) if srcs == None else srcs,
        hdrs = [name + ".h"] if hdrs == None else hdrs,
        deps = deps + ["@env//:abseil"],
        linkstatic = True,
        **kwargs
    )

def unit_test(name, deps, size = "medium", **kwargs):
    """A GoogleTest program of NAME.cc."""
    cc_test(
        name = name,
        size = size,
        srcs = [name + ".cc"],
        # Test bodies compile twice as fast this way; the code under test stays optimized.
        copts = ["-O0"],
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
    )
    cc_library(
        name = name,
        hdrs = [name + "_generated.h"],
        deps = [":" + schema for schema in includes] + ["@env//:flatbuffers"],
    )
