load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_gpu"])

library(
    name = "pass",
    deps = [
        "//common",
        "//common/concurrency",
        "//communicator/client",
        "//dataset/batch",
        "//gpu/ranks",
        "//gpu/table",
        "//table",
        "//table/index",
    ],
)
