load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_testonly = True)

library(
    name = "cluster",
    deps = [
        "//common",
        "//communicator/client",
        "//coordinator/placement",
        "//server",
        "//table",
        "//tests/support",
        "//tests/support:matchers",
        "//tests/support/cluster",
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
