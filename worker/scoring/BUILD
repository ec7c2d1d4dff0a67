load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_worker"])

library(
    name = "scoring",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//communicator/client",
        "//dataset",
        "//dataset/format",
        "//dataset/schema",
        "//dataset/survey",
        "//model",
        "//table",
        "//worker/config",
        "//worker/data",
        "//worker/evaluate",
    ],
)

unit_tests(
    data = ["//tests/stored:model"],
    deps = [
        ":scoring",
        "//tests/support",
    ],
)
