load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "checkpoint",
    deps = [
        "//checkpoint",
        "//checkpoint/convert",
        "//common",
        "//common/io",
        "//common/io/s3",
        "//dataset/features",
        "//dataset/input",
        "//dataset/schema",
        "//model",
        "//serving/export",
        "//table/rows",
        "//tools/cli/commands",
        "//tools/cli/console",
        "//worker/checkpointing",
        "@env//:json",
    ],
)
