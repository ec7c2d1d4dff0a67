load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools/bench:__subpackages__"])

library(
    name = "table",
    deps = [
        "//common",
        "//common/io",
        "//common/os",
        "//communicator/client",
        "//communicator/transport",
        "//communicator/transport/security",
        "//communicator/transport/zmq",
        "//table",
        "//tools/bench/harness",
        "//worker/checkpointing",
        "@env//:zeromq",
    ],
)
