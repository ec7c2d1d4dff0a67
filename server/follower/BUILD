load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_server"])

library(
    name = "follower",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//communicator/client",
        "//communicator/transport/calls",
        "//proto:table_service",
        "//server",
        "//server/config",
        "//table",
        "//table/index",
    ],
)

unit_tests(deps = [
    ":follower",
    "//checkpoint/convert",
    "//tests/support",
])
