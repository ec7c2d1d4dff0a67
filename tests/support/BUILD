load("//tools/bazel:defs.bzl", "library")

package(
    default_testonly = True,
    default_visibility = ["//visibility:public"],
)

library(
    name = "fakes",
    deps = [
        "//common:clock",
        "//common:variables",
    ],
)

library(
    name = "matchers",
    deps = [
        "//common:status",
        "@env//:gtest",
    ],
)

library(
    name = "fake_cluster",
    deps = [
        ":fake_world",
        ":matchers",
        "//common:cancellation",
        "//communicator/client:table_client",
        "//server",
    ],
)

library(
    name = "fake_world",
    deps = [
        ":fakes",
        ":faulty_files",
        "//common:random",
        "//communicator/transport:runtime",
    ],
)

library(name = "in_parallel")

library(
    name = "faulty_files",
    deps = [
        "//common:descriptor",
        "//common:file_system",
        "//common:random",
    ],
)

library(
    name = "stored_tables",
    deps = [
        ":matchers",
        "//checkpoint:reader",
        "//common:random",
        "//communicator/client:table_client",
        "//worker:saving",
    ],
)
