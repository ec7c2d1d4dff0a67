load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_common"])

library(
    name = "common",
    deps = [
        "@env//:flatbuffers",
        "@env//:xxhash",
    ],
)

unit_tests(deps = [
    ":common",
    "//common/concurrency",
    "//common/os",
    "//tests/support",
])
