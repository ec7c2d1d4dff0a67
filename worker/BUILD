load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_worker"])

library(
    name = "worker",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/io/s3",
        "//common/os",
        "//communicator/client",
        "//communicator/cluster",
        "//communicator/transport",
        "//dataset",
        "//dataset/features",
        "//dataset/survey",
        "//model",
        "//worker/checkpointing",
        "//worker/config",
        "//worker/data",
        "//worker/online",
        "//worker/report",
        "//worker/train",
    ],
)
