load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools/bench:__subpackages__"])

library(
    name = "data",
    deps = [
        "//common",
        "//common/io",
        "//dataset",
        "//tools/bench/harness",
    ],
)
