load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_common"])

library(
    name = "os",
    deps = [
        "//common",
        "//common/concurrency",
    ],
)

unit_tests(deps = [":os"])
