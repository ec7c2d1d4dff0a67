load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_worker"])

library(
    name = "report",
    deps = [
        "//checkpoint",
        "//common",
        "//common/io",
        "//common/telemetry",
        "//communicator/transport",
        "//coordinator",
        "//dataset/batch",
        "//model/metrics",
        "@env//:json",
        "@env//:prometheus",
    ],
)
