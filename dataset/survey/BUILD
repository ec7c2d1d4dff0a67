load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "survey",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//dataset",
        "//dataset/format",
        "//dataset/format/slots",
        "//dataset/schema",
    ],
)
