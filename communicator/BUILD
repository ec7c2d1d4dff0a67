load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "communicator",
    deps = [
        "//common/concurrency",
        "//common/telemetry",
        "//communicator/client",
        "//table",
        "//table/index",
        "//table/optimizer",
        "//table/rows",
        "@env//:prometheus",
    ],
)
