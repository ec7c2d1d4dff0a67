load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_gpu"])

library(
    name = "model",
    deps = [
        "//dataset/batch",
        "//gpu/device",
        "//gpu/pass",
        "//model",
    ],
)
