load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "format",
    deps = [
        "//common",
        "//dataset/input",
        "//dataset/schema",
        "@env//:fast_float",
    ],
)
