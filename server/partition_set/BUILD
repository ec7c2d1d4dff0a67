load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_server"])

library(
    name = "partition_set",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//communicator/client",
        "//communicator/transport",
        "//server/config",
        "//server/partition",
        "//server/rows",
        "//server/wal",
        "//table",
        "//table/index",
    ],
)
