load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "placement",
    deps = [
        "//common",
        "//common/concurrency",
        "//communicator/transport",
        "//communicator/transport/calls",
        "//coordinator/election",
        "//proto:placement",
        "//table/index",
    ],
)

unit_tests(deps = [
    ":placement",
    "//common",
])
