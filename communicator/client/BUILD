load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "client",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/os",
        "//common/telemetry",
        "//communicator/cluster",
        "//communicator/transport",
        "//communicator/transport/calls",
        "//communicator/transport/flow_control",
        "//coordinator/election",
        "//coordinator/etcd",
        "//coordinator/placement",
        "//proto:table_service",
        "//table",
        "//table/index",
        "//table/lifecycle",
        "//table/optimizer",
        "//table/rows",
        "@env//:prometheus",
    ],
)
