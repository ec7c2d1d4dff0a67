load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "transport",
    exclude = ["host"],
    implementation_deps = ["@env//:httplib"],
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//common/os",
        "//common/telemetry",
        "//proto:envelope",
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
