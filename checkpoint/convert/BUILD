load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_checkpoint"])

library(
    name = "convert",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//table",
        "//table/rows",
        "@env//:json",
    ],
)
