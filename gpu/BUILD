load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_gpu"])

library(
    name = "gpu",
    deps = [
        "//common/telemetry",
        "//gpu/cuda:loader",
        "//gpu/device",
    ],
)
