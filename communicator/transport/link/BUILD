load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "link",
    deps = [
        "//common",
        "//common/os",
        "//communicator/transport",
        "//communicator/transport/security",
        "//proto:link",
    ],
)

unit_tests(deps = [
    ":link",
    "//common",
    "//common/concurrency",
    "//communicator/transport",
    "//communicator/transport/security",
    "//communicator/transport/zmq",
    "//tests/support",
])
