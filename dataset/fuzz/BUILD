load("//tools/bazel:defs.bzl", "library", "unit_tests")
load("//tools/bazel:fuzz.bzl", "fuzzer")

library(
    name = "fuzz",
    exclude = ["entry"],
    deps = [
        "//common/io",
        "//dataset",
        "//dataset/input",
        "//dataset/survey",
    ],
)

library(
    name = "entry",
    units = ["entry"],
    deps = [":fuzz"],
    alwayslink = True,
)

fuzzer(
    name = "parsers_fuzzer",
    deps = [":entry"],
)

unit_tests(deps = [":fuzz"])
