load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools/bench:__subpackages__"])

library(
    name = "cluster",
    deps = [
        "//common",
        "//tools/bench/harness",
    ],
)
