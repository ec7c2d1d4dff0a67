load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "csv",
    deps = [
        "//common",
        "//dataset/format",
        "//dataset/input",
        "//dataset/schema",
    ],
)
