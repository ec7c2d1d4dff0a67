load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//visibility:private"])

library(
    name = "allowed_folders",
    deps = ["//common:status"],
)

library(
    name = "checkpoints",
    deps = [
        ":allowed_folders",
        ":outcome",
        ":row_engine",
        "//checkpoint:reader",
        "//common:flat",
        "//common:metrics",
        "//common:random",
    ],
)

library(
    name = "cut_writer",
    deps = [
        ":lanes",
        "//checkpoint:part",
        "//common:executor",
        "//common:text",
        "//table:frozen_table",
        "//table:kernels",
    ],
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
    name = "leases",
    deps = [
        ":verdict",
        "//common:status",
        "//common:text",
        "//proto:server_folder",
    ],
)

library(
    name = "ledger",
    deps = [
        ":checkpoints",
        ":leases",
        ":row_checks",
        ":row_engine",
        ":sessions",
        ":step_groups",
        ":table_set",
        ":verdict",
        "//common:flat",
        "//common:random",
        "//common:text",
        "//server/log:journal",
        "//table:spec_codec",
    ],
)

library(
    name = "memory_budget",
    deps = [
        ":cut_writer",
        ":spill_opener",
        ":table_set",
        "//common:text",
    ],
)

library(
    name = "options",
    visibility = ["//server/follower:__pkg__"],
    deps = [
        "//common:executor",
        "//common:storage_settings",
        "//common:termination",
    ],
)

library(
    name = "outcome",
    deps = [
        "//communicator/transport:responder",
        "//server/log:journal",
    ],
)

library(
    name = "recent_pulls",
    deps = [":row_work"],
)

library(
    name = "row_checks",
    deps = [
        ":row_work",
        ":table_set",
        "//common:text",
        "//communicator/client:protocol",
        "//communicator/client:whole_rows",
        "//communicator/transport:network",
        "//communicator/transport:responder",
        "//table:shard_order",
        "//table:values",
    ],
)

library(
    name = "row_engine",
    deps = [
        ":cut_writer",
        ":lanes",
        ":memory_budget",
        ":options",
        ":recent_pulls",
        ":table_set",
        "//common:cancellation",
        "//communicator/client:whole_rows",
    ],
)

library(
    name = "row_work",
    deps = [
        "//common:buffer",
        "//communicator/client:whole_rows",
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
        ":grace",
        ":options",
        ":table_service",
        "//common:cancellation",
        "//common:cores",
        "//communicator/cluster:store",
        "//communicator/transport:listener",
    ],
)

library(
    name = "sessions",
    deps = [
        ":outcome",
        ":verdict",
        "//communicator/client:protocol",
        "//proto:server_folder",
    ],
)

library(
    name = "step_groups",
    deps = [
        ":outcome",
        ":row_work",
        ":verdict",
        "//communicator/cluster:role",
        "//communicator/transport:responder",
        "//proto:server_folder",
    ],
)

library(
    name = "storage",
    deps = [
        ":ledger",
        "//checkpoint:part",
        "//common:text",
        "//communicator/transport:runtime",
        "//server/log:folder",
        "//server/spill:pinned",
    ],
)

library(
    name = "table_service",
    deps = [
        ":inbox",
        ":ledger",
        ":readings",
        ":row_checks",
        ":storage",
        "//common:flat",
        "//common:random",
        "//communicator/client:operations",
        "//communicator/transport:listener",
    ],
)

library(
    name = "table_set",
    deps = [
        "//common:text",
        "//communicator/client:operations",
        "//communicator/client:protocol",
        "//proto:server_folder",
        "//server/spill",
        "//table",
        "//table:spec_codec",
    ],
)

library(
    name = "verdict",
    deps = [
        "//common:status",
        "//proto:server_folder",
    ],
)

library(
    name = "job_server",
    visibility = ["//:from_server"],
    deps = [
        ":defaults",
        ":server",
        "//common:signals",
        "//common:variables",
        "//communicator/cluster:membership",
        "//communicator/cluster:role",
    ],
)

library(
    name = "inbox",
    visibility = ["//server:__subpackages__"],
    deps = ["//communicator/transport:responder"],
)

library(
    name = "table_metrics",
    visibility = ["//server/follower:__pkg__"],
    deps = ["//common:metrics"],
)

library(
    name = "readings",
    deps = [
        ":ledger",
        ":table_metrics",
        "//server/log:folder",
    ],
)

library(
    name = "grace",
    deps = [
        "//common:interrupt",
        "//common:termination",
        "//communicator/cluster:store",
    ],
)

library(
    name = "spill_opener",
    deps = [
        ":options",
        ":table_set",
        "//common:logger",
        "//common:text",
        "//server/log:folder",
        "//server/spill:temporary_folder",
    ],
)

library(
    name = "defaults",
    visibility = ["//:from_server"],
    deps = [
        ":options",
        "//common:allocator",
        "//common:descriptor",
        "//common:home_folder",
        "//common:memory_limit",
        "//common:out_of_memory",
        "//common:variables",
        "//communicator/cluster:role",
    ],
)

unit_test(
    name = "defaults_test",
    deps = [":defaults"],
)
