load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//visibility:public"])

library(
    name = "host",
    deps = [
        "//common",
        "//common/io/s3",
        "//common/os",
        "//communicator/cluster",
        "//communicator/transport",
        "//communicator/transport/zmq",
    ],
)

# The same header as "communicator/transport/host.h", which users' programs may include.
cc_library(
    name = "as_transport_host",
    hdrs = ["host.h"],
    include_prefix = "communicator/transport",
    strip_include_prefix = "/communicator/host",
    deps = [":host"],
)
