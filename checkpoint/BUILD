load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_checkpoint"])

library(
    name = "checkpoint",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//proto:checkpoint",
        "//table",
        "//table/index",
        "//table/rows",
        "@env//:xxhash",
    ],
)

unit_tests(deps = [
    ":checkpoint",
    "//checkpoint/convert",
    "//common",
    "//table",
    "//tests/support",
])
