load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_server"])

library(
    name = "config",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//communicator/cluster",
        "//coordinator/election",
        "//table/index",
    ],
)

unit_tests(deps = [":config"])
