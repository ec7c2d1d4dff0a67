"""Macros for libFuzzer."""

load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library", "cc_test")

def fuzzer(name, deps, **kwargs):
    """A libFuzzer program. Only `--config=asan` can link it."""
    cc_binary(
        name = name,
        testonly = True,
        linkopts = ["-fsanitize=fuzzer"],
        tags = ["manual"],
        deps = deps,
        **kwargs
    )

def fuzz_target(name, deps = [], data = []):
    """NAME.cc as a target of tests/fuzz/target.h, with NAME_fuzzer and the test NAME_seeds_test."""
    cc_library(
        name = name,
        srcs = [name + ".cc"],
        data = data,
        linkstatic = True,
        alwayslink = True,
        deps = deps + ["//tests/fuzz"],
    )
    fuzzer(name = name + "_fuzzer", deps = ["//tests/fuzz:entry", name])
    cc_test(name = name + "_seeds_test", deps = ["//tests/fuzz:seeds_test", name])
