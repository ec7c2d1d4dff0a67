load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "coordinator",
    deps = [
        "//common",
        "//common/concurrency",
        "//communicator/cluster",
        "//communicator/transport",
        "//communicator/transport/calls",
        "//coordinator/election",
        "//proto:coordinator",
    ],
)

unit_tests(deps = [
    ":coordinator",
    "//common",
    "//tests/support",
])
