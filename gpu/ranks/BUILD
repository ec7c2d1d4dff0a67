load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_gpu"])

library(
    name = "ranks",
    deps = [
        "//communicator/collective",
        "//communicator/collective:world",
        "//gpu/device",
        "//gpu/nccl",
        "//table",
    ],
)
