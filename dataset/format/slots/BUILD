load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "slots",
    deps = [
        "//common",
        "//dataset/format",
        "//dataset/input",
        "//dataset/schema",
    ],
)
