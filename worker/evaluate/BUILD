load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_worker"])

library(
    name = "evaluate",
    deps = [
        "//common",
        "//communicator/collective",
        "//dataset/batch",
        "//model",
        "//model/metrics",
        "//worker/context",
    ],
)
