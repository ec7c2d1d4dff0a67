load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_server"])

library(
    name = "server",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//common/telemetry",
        "//communicator/client",
        "//communicator/cluster",
        "//communicator/transport",
        "//communicator/transport/calls",
        "//coordinator",
        "//coordinator/election",
        "//coordinator/placement",
        "//server/config",
        "//server/partition",
        "//server/partition_set",
        "//server/replication",
        "//server/spill",
        "//server/wal",
        "//table",
        "//table/index",
    ],
)
