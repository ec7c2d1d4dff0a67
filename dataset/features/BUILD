load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "features",
    deps = [
        "//common",
        "//dataset/format",
        "//dataset/format/csv",
        "//dataset/schema",
    ],
)
