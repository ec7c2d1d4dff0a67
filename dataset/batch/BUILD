load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "batch",
    deps = [
        "//common",
        "//dataset",
        "//dataset/schema",
        "//table/index",
    ],
)
