load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "flow_control",
    deps = [
        "//common/concurrency",
        "//common/telemetry",
        "//communicator/transport",
    ],
)

unit_tests(deps = [
    ":flow_control",
    "//tests/support",
])
