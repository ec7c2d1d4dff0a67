load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_dataset"])

library(
    name = "input",
    deps = [
        "//common",
        "//common/io",
        "//common/os",
        "//dataset/schema",
        "@env//:zlib",
        "@env//:zstd",
    ],
)
