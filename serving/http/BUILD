load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_serving"])

library(
    name = "http",
    implementation_deps = [
        "@env//:httplib",
        "@env//:simdjson",
        "@env//:sodium",
    ],
    deps = [
        "//common",
        "//common/telemetry",
        "//communicator/transport",
        "//dataset/features",
        "//dataset/format",
        "//dataset/format/columnar",
        "//model",
        "//python:version",
        "//serving",
        "@env//:json",
        "@env//:prometheus",
    ],
)
