load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_worker"])

library(
    name = "checks",
    deps = [
        "//common",
        "//dataset",
        "//dataset/format",
        "//model",
        "//proto:online",
        "//worker/config",
        "//worker/evaluate",
        "//worker/train",
    ],
)

unit_tests(deps = [":checks"])
