load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_dataset"])

library(
    name = "dataset",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//communicator/collective",
        "//dataset/features",
        "//dataset/format",
        "//dataset/format/columnar",
        "//dataset/format/csv",
        "//dataset/format/slots",
        "//dataset/input",
        "//dataset/schema",
    ],
)

unit_tests(deps = [
    ":dataset",
    "//communicator/collective:world",
    "//dataset/batch",
    "//dataset/features",
    "//tests/support",
])
