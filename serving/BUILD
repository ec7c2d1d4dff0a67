load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_serving"])

library(
    name = "serving",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/telemetry",
        "//communicator/client",
        "//communicator/transport",
        "//dataset/schema",
        "//model",
        "//worker/scoring",
        "@env//:prometheus",
    ],
)

unit_tests(deps = [":serving"])
