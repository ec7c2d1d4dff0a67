load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_worker"])

library(
    name = "online",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/telemetry",
        "//dataset/format",
        "//dataset/input",
        "//proto:online",
        "//worker/checkpointing",
        "//worker/config",
        "//worker/context",
        "//worker/data",
        "//worker/evaluate",
        "//worker/online/checks",
        "//worker/train",
        "@env//:prometheus",
    ],
)
