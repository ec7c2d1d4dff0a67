load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "mesh",
    deps = [
        "//common",
        "//common/concurrency",
        "//communicator/cluster",
        "//communicator/transport",
        "//coordinator",
    ],
)
