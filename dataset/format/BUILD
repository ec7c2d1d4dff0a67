load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_dataset"])

library(
    name = "format",
    deps = [
        "//common",
        "//dataset/input",
        "//dataset/schema",
        "@env//:fast_float",
    ],
)

unit_tests(deps = [
    ":format",
    "//dataset",
    "//tests/support",
])
