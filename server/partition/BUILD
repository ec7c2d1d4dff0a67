load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_server"])

library(
    name = "partition",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/telemetry",
        "//communicator/client",
        "//communicator/cluster",
        "//communicator/transport/calls",
        "//proto:server_folder",
        "//server/config",
        "//server/rows",
        "//server/spill",
        "//server/wal",
        "//table",
        "//table/index",
    ],
)
