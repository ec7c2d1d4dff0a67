load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "local_cluster",
    deps = [
        ":reserved_port",
        "//common:cancellation",
        "//common:clock",
        "//common:logger",
        "//common:random",
        "//common:status",
        "//common:subprocess",
        "//common:text",
        "//communicator/cluster:role",
    ],
)

library(
    name = "reserved_port",
    visibility = ["//:from_server"],
    deps = ["//common:descriptor"],
)
