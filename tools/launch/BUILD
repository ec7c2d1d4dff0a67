load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "local_cluster",
    deps = [
        "//common:cancellation",
        "//common:clock",
        "//common:random",
        "//common:status",
        "//common:subprocess",
        "//common:text",
        "//communicator/cluster:role",
    ],
)
