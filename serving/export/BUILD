load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_serving"])

library(
    name = "export",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/os",
        "//dataset/features",
        "//dataset/format",
        "//model",
        "//table/index",
        "//worker/config",
        "//worker/scoring",
        "@env//:json",
    ],
)
