load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_common"])

library(
    name = "io",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "@env//:flatbuffers",
        "@env//:iconv",
    ],
)
