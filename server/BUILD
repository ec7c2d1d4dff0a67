load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//visibility:private"])

library(
    name = "allowed_folders",
    deps = ["//common:status"],
)

library(
    name = "lanes",
    deps = [
        ":row_work",
        "//common:work_queue",
        "//table:shards",
    ],
)

library(
    name = "outcome",
    deps = ["//communicator/transport:listener"],
)

library(
    name = "recent_pulls",
    deps = [":row_work"],
)

library(
    name = "row_work",
    deps = [
        "//common:buffer",
        "//table",
        "//table:key_set",
        "//table:row_ops",
        "//table:shard_order",
        "//table:shards",
    ],
)

library(
    name = "server",
    visibility = ["//:from_server"],
    deps = [
        ":table_service",
        "//common:thread_pool",
        "//communicator/cluster:store",
        "//communicator/transport:listener",
    ],
)

library(
    name = "sessions",
    deps = [
        ":outcome",
        "//common:random",
        "//communicator/client:protocol",
        "//communicator/transport:listener",
        "//proto:table_service",
    ],
)

library(
    name = "step_groups",
    deps = [
        ":outcome",
        ":row_work",
        "//communicator/cluster:role",
        "//communicator/transport:listener",
        "//proto:table_service",
    ],
)

library(
    name = "table_service",
    deps = [
        ":allowed_folders",
        ":lanes",
        ":recent_pulls",
        ":sessions",
        ":step_groups",
        ":table_set",
        "//common:flat",
        "//common:random",
        "//common:work_queue",
        "//communicator/transport:listener",
    ],
)

library(
    name = "table_set",
    deps = [
        ":row_work",
        "//checkpoint:part",
        "//common:file_system",
        "//common:text",
        "//communicator/transport:network",
        "//proto:table_service",
        "//table:shard_order",
        "//table:spec_codec",
        "//table:values",
    ],
)
