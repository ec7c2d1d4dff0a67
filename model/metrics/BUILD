load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_model"])

library(
    name = "metrics",
    deps = [
        "//common",
        "//model",
    ],
)
