load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_worker"])

library(
    name = "data",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//communicator/transport",
        "//coordinator",
        "//dataset",
        "//dataset/batch",
        "//dataset/features",
        "//dataset/format",
        "//dataset/format/slots",
        "//dataset/schema",
        "//dataset/survey",
        "//model",
        "//worker/config",
        "//worker/context",
    ],
)

unit_tests(deps = [":data"])
