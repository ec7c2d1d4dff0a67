load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "algorithms",
    deps = [
        "//common",
        "//communicator/collective",
        "//communicator/collective/messaging",
    ],
)
