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
        "//worker/job",
    ],
)

library(
    name = "pass",
    deps = [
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
        "//table:row_ops",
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
    name = "saving",
    deps = [
        "//checkpoint:versions",
        "//common:file_system",
        "//common:random",
        "//communicator/client:table_client",
        "//model:card",
        "//table:spec_codec",
    ],
)

library(
    name = "trainer",
    deps = [
        ":agreement",
        ":job_data",
        ":pass",
        ":progress",
        ":saving",
        "//common:cancellation",
        "//common:text",
        "//communicator/client:communicator",
        "//communicator/cluster:membership",
        "//communicator/cluster:role",
        "//communicator/transport:runtime",
        "//model",
        "//model:meter",
        "//worker/job",
    ],
)
