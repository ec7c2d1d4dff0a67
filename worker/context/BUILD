load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_worker"])

library(
    name = "context",
    deps = [
        "//common",
        "//common/os",
        "//communicator/client",
        "//communicator/cluster",
        "//communicator/collective:world",
        "//communicator/transport",
        "//coordinator",
        "//model",
        "//model/metrics",
        "//proto:model",
        "//worker/config",
        "//worker/report",
    ],
)
