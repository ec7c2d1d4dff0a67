load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "transport",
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

# The name under which users' programs may depend on //communicator/host.
alias(
    name = "host",
    actual = "//communicator/host:as_transport_host",
    visibility = ["//visibility:public"],
)
