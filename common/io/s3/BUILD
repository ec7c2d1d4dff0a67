load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_common"])

library(
    name = "s3",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "@env//:aws_s3",
    ],
)
