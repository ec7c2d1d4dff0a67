load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "zmq",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//communicator/transport",
        "//communicator/transport/link",
        "//communicator/transport/security",
        "@env//:zeromq",
    ],
)
