load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "transport",
    exclude = ["host"],
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//common/telemetry",
        "//proto:envelope",
        "@env//:httplib",
    ],
)

library(
    name = "host",
    units = ["host"],
    visibility = ["//visibility:public"],
    deps = [
        ":transport",
        "//common",
        "//common/io/s3",
        "//common/os",
        "//communicator/cluster",
        "//communicator/transport/zmq",
    ],
)
