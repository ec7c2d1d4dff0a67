load("//tools/bazel:defs.bzl", "library")

package(default_visibility = ["//:from_worker"])

library(
    name = "agreement",
    deps = [
        ":job_data",
        "//common:random",
        "//common:text",
        "//communicator/cluster:membership",
        "//worker/job",
    ],
)

library(
    name = "data_checks",
    deps = [
        "//common:logger",
        "//common:text",
        "//communicator/cluster:membership",
        "//dataset",
    ],
)

library(
    name = "job_data",
    deps = [
        ":data_checks",
        "//common:flat",
        "//common:logger",
        "//common:text",
        "//common:thread_pool",
        "//communicator/cluster:membership",
        "//dataset",
        "//dataset:dense_scaler",
        "//dataset:schema_codec",
        "//model:card",
        "//worker/job",
    ],
)

library(
    name = "pass",
    deps = [
        ":batch_feed",
        "//common:cancellation",
        "//common:thread_pool",
        "//common:work_queue",
        "//dataset:batch",
        "//model",
        "//table:parameters",
    ],
)

library(
    name = "predictor",
    deps = [
        ":pass",
        "//checkpoint:reader",
        "//common:cancellation",
        "//common:file_system",
        "//common:text",
        "//dataset:file_reader",
        "//model",
        "//model:card",
        "//model:loss",
        "//table",
        "//table:local_parameters",
    ],
)

library(
    name = "progress",
    deps = [
        "//common:clock",
        "//communicator/cluster:membership",
        "//dataset:batch",
        "//model:meter",
    ],
)

library(
    name = "folder_claim",
    deps = [
        "//checkpoint:versions",
        "//common:random",
        "//communicator/client:servers",
        "//communicator/client:table_client",
    ],
)

library(
    name = "job_saver",
    deps = [
        ":folder_claim",
        ":owner",
        ":saving",
        "//worker/job",
    ],
)

library(
    name = "saving",
    deps = [
        "//checkpoint:reader",
        "//checkpoint:versions",
        "//common:random",
        "//communicator/client:servers",
        "//communicator/client:table_client",
    ],
)

library(
    name = "starting_point",
    deps = [
        ":folder_claim",
        ":job_data",
        ":owner",
        ":saving",
        "//common:flat",
        "//common:random",
        "//common:text",
        "//communicator/cluster:membership",
        "//model:card",
        "//model:layout",
        "//proto:model",
    ],
)

library(
    name = "trainer",
    deps = [
        ":agreement",
        ":gpu_training",
        ":job_data",
        ":job_saver",
        ":pass",
        ":progress",
        ":starting_point",
        "//common:cancellation",
        "//common:flat",
        "//common:text",
        "//communicator/client:communicator",
        "//communicator/client:geo_copy",
        "//communicator/client:servers",
        "//communicator/cluster:membership",
        "//communicator/cluster:role",
        "//communicator/transport:runtime",
        "//model",
        "//model:meter",
        "//worker/job",
    ],
)

library(
    name = "owner",
    deps = [
        "//communicator/client:servers",
        "//communicator/client:table_client",
    ],
)

library(
    name = "batch_feed",
    deps = [
        "//common:work_queue",
        "//dataset:batch",
    ],
)

library(
    name = "gpu_training",
    deps = [
        ":pass",
        "//common:text",
        "//communicator/cluster:membership",
        "//communicator/transport:reserved_port",
        "//gpu:device_model",
        "//gpu:open_device",
        "//gpu:settings",
        "//gpu:split_pass",
    ],
)
