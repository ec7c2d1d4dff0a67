"""Compiler flags that GCC and clang-tidy share."""

load("@env//:prefix.bzl", "PREFIX")

TOOL_PREFIX = PREFIX + "/bin/x86_64-conda-linux-gnu-"

LANGUAGE_FLAGS = [
    "-std=c++20",
    "-isystem",
    PREFIX + "/include",
    # The prebuilt Abseil was compiled with this, and its headers must agree.
    "-DNDEBUG",
    "-Wall",
    "-Wextra",
    "-Wno-missing-field-initializers",
    "-Werror",
]
