load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_table"])

library(
    name = "index",
    deps = ["//common"],
)
