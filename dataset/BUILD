load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//:from_dataset"])

library(
    name = "batch",
    deps = [
        ":dataset",
        ":schema",
        "//table:row_ops",
        "//table:shard_order",
    ],
)

library(
    name = "dataset",
    deps = [
        ":file_reader",
        ":samples",
        "//common:cancellation",
        "//common:random",
        "//common:text",
        "//common:thread_pool",
    ],
)

library(
    name = "dense_scaler",
    deps = [":samples"],
)

library(
    name = "weight_scaler",
    deps = [
        ":dense_scaler",
        ":samples",
    ],
)

library(
    name = "file_reader",
    deps = [
        ":column_inference",
        ":file_shares",
        "//common:cancellation",
        "//common:printable",
        "//common:text",
        "//dataset/format:cells",
        "//dataset/format:csv",
        "//dataset/format:libsvm",
        "//dataset/format:multislot",
        "//dataset/format:named_slots",
        "//dataset/format:options",
        "//dataset/format:parser",
        "//dataset/format:slot_order",
        "//dataset/input:compression",
        "//dataset/input:encoding",
        "//dataset/input:pipe_command",
        "//dataset/input:records",
    ],
)

library(
    name = "files",
    deps = [
        "//common:descriptor",
        "//common:status",
        "//common:text",
    ],
)

library(
    name = "samples",
    deps = [
        ":decimal_evidence",
        "//common:hash",
    ],
)

library(
    name = "schema",
    deps = ["//common:text"],
)

library(
    name = "schema_codec",
    deps = [
        ":schema",
        "//proto:model",
    ],
)

unit_test(
    name = "dataset_test",
    deps = [
        ":batch",
        ":dataset",
        ":dense_scaler",
        "//tests/support:fakes",
    ],
)

unit_test(
    name = "formats_test",
    deps = [
        ":dataset",
        "//dataset/format:fields",
        "//tests/support:fakes",
    ],
)

library(
    name = "slot_batch",
    deps = [
        ":dataset",
        "//common:buffer",
    ],
)

library(
    name = "sample_stream",
    deps = [":chunk_stream"],
)

library(
    name = "global_shuffle",
    deps = [
        ":samples",
        "//common:random",
        "//communicator/collective:group",
        "//communicator/collective:swap_buffers",
    ],
)

library(
    name = "chunk_stream",
    deps = [
        ":dataset",
        "//common:interrupt",
    ],
)

library(name = "limits")

library(
    name = "profile",
    deps = [":file_reader"],
)

library(
    name = "raw_rows",
    deps = [
        ":samples",
        ":schema",
        "//common:text",
        "//dataset/format:cell_ids",
        "//dataset/format:fields",
        "//dataset/format:options",
    ],
)

library(
    name = "slot_survey",
    deps = [
        ":file_reader",
        ":slot_census",
        "//common:thread_pool",
        "//dataset/format:slot_order",
    ],
)

library(
    name = "window_reader",
    deps = [
        ":chunk_stream",
        ":dataset",
        "//common:interrupt",
    ],
)

unit_test(
    name = "global_shuffle_test",
    deps = [
        ":global_shuffle",
        "//communicator/collective:world",
        "//tests/support:fake_world",
        "//tests/support:in_parallel",
    ],
)

library(
    name = "pass_samples",
    deps = [":dataset"],
)

library(
    name = "slot_census",
    deps = [
        ":limits",
        "//common:status",
        "//common:text",
        "//dataset/format:columns",
        "//dataset/format:fields",
        "//dataset/format:options",
    ],
)

library(
    name = "file_shares",
    deps = [
        ":files",
        "//common:hash",
    ],
)

library(
    name = "decimal_evidence",
    deps = ["//common:status"],
)

library(
    name = "decimal_survey",
    deps = [":file_reader"],
)

library(
    name = "column_inference",
    deps = [
        ":samples",
        ":schema",
        "//common:text",
        "//dataset/format:columns",
        "//dataset/format:options",
    ],
)
