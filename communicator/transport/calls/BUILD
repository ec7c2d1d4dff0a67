load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "calls",
    deps = [
        "//common",
        "//common/concurrency",
        "//communicator/transport",
        "//communicator/transport/flow_control",
        "//proto:status",
        "@env//:prometheus",
    ],
)

unit_tests(deps = [
    ":calls",
    "//common",
    "//common/concurrency",
    "//communicator/transport/security",
    "//communicator/transport/zmq",
    "//tests/support",
    "@env//:zeromq",
])
