load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "election",
    deps = [
        "//common",
        "//communicator/transport",
    ],
)
