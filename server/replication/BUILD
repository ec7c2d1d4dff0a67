load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_server"])

library(
    name = "replication",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/telemetry",
        "//communicator/client",
        "//communicator/transport",
        "//communicator/transport/calls",
        "//coordinator/election",
        "//coordinator/placement",
        "//proto:replication",
        "//server/config",
        "//server/partition",
        "//server/partition_set",
        "//server/wal",
    ],
)
