load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools/bench:__subpackages__"])

library(
    name = "training",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//model",
        "//tools/bench/harness",
    ],
)
