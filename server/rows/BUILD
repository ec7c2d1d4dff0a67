load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_server"])

library(
    name = "rows",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/telemetry",
        "//communicator/client",
        "//proto:server_folder",
        "//server/config",
        "//server/spill",
        "//server/wal",
        "//table",
        "//table/index",
        "//table/optimizer",
    ],
)
