load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "etcd",
    deps = [
        "//common",
        "//common/os",
        "//common/telemetry",
        "//communicator/transport",
        "//coordinator/election",
        "@env//:httplib",
        "@env//:json",
    ],
)

unit_tests(
    env_inherit = ["PARASHARD_ETCD"],
    deps = [
        ":etcd",
        "//common",
        "//tests/support/etcd",
    ],
)
