load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_gpu"])

library(
    name = "table",
    deps = [
        "//gpu/device",
        "//gpu/ranks",
        "//table",
        "//table/index",
    ],
)
