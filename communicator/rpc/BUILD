load("//tools/bazel:defs.bzl", "library", "unit_tests")

package(default_visibility = ["//:from_communicator"])

library(
    name = "rpc",
    deps = [
        "//common",
        "//common/concurrency",
        "//common/io",
        "//communicator/mesh",
        "//communicator/transport",
        "//communicator/transport/calls",
        "//communicator/transport/flow_control",
        "//coordinator",
        "//proto:rpc",
    ],
)

unit_tests(deps = [
    ":rpc",
    "//tests/support",
])

# The targets that docs/reference/cpp.md names.
[alias(
    name = name,
    actual = ":rpc",
    visibility = ["//visibility:public"],
) for name in ("rpc_worker", "service_client", "service_server")]
