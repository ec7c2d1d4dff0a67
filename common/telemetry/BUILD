load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_common"])

library(
    name = "telemetry",
    deps = [
        "//common",
        "@env//:prometheus",
    ],
)
