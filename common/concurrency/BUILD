load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_common"])

library(
    name = "concurrency",
    deps = ["//common"],
)
