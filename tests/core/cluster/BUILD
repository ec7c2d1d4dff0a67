load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_testonly = True)

library(
    name = "cluster",
    deps = [
        "//common",
        "//common/concurrency",
        "//communicator/client",
        "//coordinator/election",
        "//coordinator/placement",
        "//server",
        "//table",
        "//tests/support",
        "//tests/support:matchers",
        "//tests/support/cluster",
        "@env//:rocksdb",
    ],
)

unit_tests(
    size = "large",
    deps = [
        ":cluster",
        "//common",
        "//communicator",
        "//communicator/client",
        "//coordinator",
        "//coordinator/election",
        "//coordinator/placement",
        "//server",
        "//table",
        "//tests/support",
        "//tests/support/cluster",
    ],
)
