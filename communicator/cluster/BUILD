load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "cluster",
    deps = [
        "//common",
        "//common/os",
        "//communicator/transport",
        "//table/index",
    ],
)

unit_tests(deps = [
    ":cluster",
    "//tests/support",
])
