load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_server"])

library(
    name = "wal",
    deps = [
        "//checkpoint",
        "//common",
        "//common/concurrency",
        "//common/io",
        "//proto:server_folder",
        "//table/index",
    ],
)

unit_tests(deps = [
    ":wal",
    "//tests/support",
])
