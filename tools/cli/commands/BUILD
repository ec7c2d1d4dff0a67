load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//tools:__subpackages__"])

library(
    name = "commands",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/io/s3",
        "//common/os",
        "//common/telemetry",
        "//communicator/client",
        "//communicator/cluster",
        "//communicator/transport",
        "//communicator/transport/calls",
        "//communicator/transport/security",
        "//coordinator/placement",
        "//model",
        "//proto:status",
        "//server",
        "//server/config",
        "//server/follower",
        "//serving",
        "//serving/http",
        "//tools/cli/console",
        "//tools/launch",
        "//worker",
        "//worker/checkpointing",
        "//worker/config",
        "//worker/evaluate",
        "//worker/report",
        "//worker/scoring",
        "@env//:json",
    ],
)
