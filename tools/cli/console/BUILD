load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "console",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//communicator/transport:host",
        "//tools/launch",
        "//worker/report",
    ],
)
