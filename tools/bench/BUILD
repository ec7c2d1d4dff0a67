load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "benchmarks",
    exclude = ["main"],
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//communicator/client",
        "//communicator/transport",
        "//communicator/transport/security",
        "//communicator/transport/zmq",
        "//dataset",
        "//model",
        "//table",
        "//worker/checkpointing",
        "@env//:zeromq",
    ],
)

cc_binary(
    name = "bench",
    srcs = ["main.cc"],
    deps = [
        ":benchmarks",
        "//common",
        "//common/os",
    ],
)
