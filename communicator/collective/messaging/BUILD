load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "messaging",
    deps = [
        "//common",
        "//communicator/mesh",
        "//proto:collective",
    ],
)
