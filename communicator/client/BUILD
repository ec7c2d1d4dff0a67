load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_communicator"])

library(
    name = "communicator",
    deps = [
        ":servers",
        ":step_meter",
        ":table_client",
        "//table:parameters",
    ],
)

library(
    name = "pending_pull",
    deps = [
        ":routing",
        "//common:interrupt",
        "//communicator/transport:message",
    ],
)

library(
    name = "protocol",
    deps = ["//table:entry"],
)

library(
    name = "servers",
    deps = [
        ":session",
        "//common:completion",
        "//common:flat",
        "//common:random",
        "//communicator/cluster:role",
        "//table:shards",
    ],
)

library(
    name = "routing",
    deps = [
        "//table:shard_order",
        "//table:shards",
        "//table:spec",
    ],
)

library(
    name = "session",
    deps = [
        ":operations",
        ":protocol",
        "//common:cancellation",
        "//common:flat",
        "//communicator/cluster:role",
        "//communicator/transport:channel",
        "//communicator/transport:request_meter",
        "//proto:table_service",
        "//table:shards",
    ],
)

library(
    name = "table_client",
    deps = [
        ":pending_pull",
        ":protocol",
        ":routing",
        ":servers",
        ":snapshot",
        "//common:cancellation",
        "//common:completion",
        "//common:random",
        "//common:spinner",
        "//common:text",
        "//communicator/transport:runtime",
        "//table:existing",
        "//table:missing",
        "//table:shrink_rule",
        "//table:spec_codec",
        "//table:values",
    ],
)

library(
    name = "geo_copy",
    deps = [
        ":geo_rows",
        ":servers",
        ":step_meter",
        ":table_client",
        "//table:parameters",
    ],
)

library(
    name = "geo_rows",
    deps = [
        "//table:entry",
        "//table:kernels",
        "//table:row_initializer",
        "//table:row_ops",
        "//table:spec",
    ],
)

library(
    name = "pass_client",
    deps = [
        ":servers",
        ":table_client",
        ":whole_rows",
        "//common:completion",
        "//common:interrupt",
        "//common:random",
        "//common:text",
        "//table:shard_order",
        "//table:spec_codec",
    ],
)

library(
    name = "whole_rows",
    deps = [
        "//common:text",
        "//table:kernels",
        "//table:spec",
        "//table:whole_row",
    ],
)

library(
    name = "snapshot",
    deps = [
        ":servers",
        "//common:interrupt",
        "//common:text",
    ],
)

library(
    name = "operations",
    deps = [
        "//common:status",
        "//proto:table_service",
        "//table:shards",
    ],
)

library(
    name = "step_meter",
    deps = ["//common:metrics"],
)
