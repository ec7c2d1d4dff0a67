load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools/bench:__subpackages__"])

library(
    name = "harness",
    deps = [
        "//common",
        "//common/os",
    ],
)
