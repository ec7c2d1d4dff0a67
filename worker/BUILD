load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//:from_worker"])

library(
    name = "agreement",
    deps = [
        ":job_files",
        "//common:random",
        "//common:text",
        "//communicator/cluster:membership",
        "//worker/job",
    ],
)

library(
    name = "data_checks",
    deps = [
        "//common:text",
        "//dataset",
        "//worker/job",
    ],
)

library(
    name = "job_data",
    deps = [
        ":batching",
        ":data_checks",
        ":gather",
        ":scaling",
        ":spelling_agreement",
        ":team",
        ":windows",
        "//common:flat",
        "//common:signals",
        "//common:text",
        "//common:thread_pool",
        "//dataset:chunk_stream",
        "//dataset:column_inference",
        "//dataset:global_shuffle",
        "//dataset:pass_samples",
        "//dataset:schema_codec",
        "//dataset:slot_survey",
        "//dataset:window_reader",
        "//model:card",
    ],
)

library(
    name = "gather",
    deps = [
        "//common:buffer",
        "//communicator/cluster:membership",
    ],
)

library(
    name = "scaling",
    deps = [
        ":gather",
        "//communicator/cluster:membership",
        "//dataset:samples",
        "//model:card",
    ],
)

library(
    name = "pass",
    deps = [
        ":batch_feed",
        "//common:cancellation",
        "//dataset:batch",
        "//model",
        "//model:card",
        "//table:parameters",
        "//worker/report:time_sheet",
    ],
)

library(
    name = "spelling_agreement",
    deps = [
        ":team",
        "//dataset:decimal_survey",
        "//model:card",
    ],
)

library(
    name = "stored_card",
    deps = [
        "//checkpoint:reader",
        "//model:card",
    ],
)

library(
    name = "predictor",
    deps = [
        ":pass",
        "//checkpoint:weights",
        "//common:cancellation",
        "//common:file_system",
        "//common:text",
        "//communicator/client:servers",
        "//communicator/client:table_client",
        "//dataset:decimal_survey",
        "//dataset:file_reader",
        "//model:card",
        "//model:loss",
        "//table:spec_codec",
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
        ":position",
        ":saving",
        ":schedule",
        ":team",
        "//common:flat",
        "//worker/report:metrics_log",
    ],
)

library(
    name = "saving",
    deps = [
        "//checkpoint:chains",
        "//checkpoint:reader",
        "//checkpoint:versions",
        "//common:random",
        "//common:text",
        "//communicator/client:servers",
        "//communicator/client:table_client",
    ],
)

library(
    name = "starting_point",
    deps = [
        ":folder_claim",
        ":owner",
        ":position",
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
        ":epochs",
        ":progress",
        ":train_result",
        "//common:cancellation",
        "//common:termination",
        "//communicator/cluster:role",
        "//communicator/transport:runtime",
        "//worker/job",
        "//worker/online",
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
        "//dataset:pass_samples",
    ],
)

library(
    name = "gpu_training",
    deps = [
        ":pass",
        ":safepoints",
        ":team",
        "//common:text",
        "//gpu:model_steps",
        "//gpu:open_device",
        "//gpu:settings",
        "//gpu:split_pass",
    ],
)

library(
    name = "job_files",
    deps = [
        "//common:text",
        "//dataset:files",
        "//worker/job",
    ],
)

library(
    name = "team",
    deps = [
        "//common:termination",
        "//communicator/client:table_client",
        "//communicator/cluster:membership",
        "//communicator/cluster:own_host",
        "//communicator/collective:world",
        "//communicator/transport:reserved_port",
        "//worker/job",
        "//worker/report:record",
        "//worker/report:time_sheet",
    ],
)

library(
    name = "scores",
    deps = [
        ":team",
        "//communicator/collective:swap_buffers",
        "//dataset:batch",
        "//model:grouped_auc",
        "//model:loss",
        "//model:meter",
    ],
)

library(
    name = "learner",
    deps = [
        ":agreement",
        ":data_checks",
        ":gpu_training",
        ":job_data",
        ":job_saver",
        ":scores",
        ":starting_point",
        "//common:flat",
        "//common:text",
        "//communicator/client:communicator",
        "//communicator/client:geo_copy",
        "//communicator/client:servers",
    ],
)

library(
    name = "train_result",
    deps = [":scores"],
)

library(
    name = "epochs",
    deps = [
        ":data_checks",
        ":learner",
        ":progress",
        ":progress_log",
        ":train_result",
        ":unsaved_work",
        "//common:signals",
        "//common:text",
    ],
)

library(
    name = "progress_log",
    deps = [
        ":learner",
        ":progress",
    ],
)

library(
    name = "data_report",
    deps = [
        ":data_checks",
        ":job_files",
        ":stored_card",
        "//common:text",
        "//dataset:chunk_stream",
        "//dataset:column_inference",
        "//dataset:decimal_survey",
        "//dataset:profile",
        "//dataset:slot_survey",
        "//worker/job",
        "//worker/online:arrivals",
    ],
)

library(
    name = "position",
    deps = [
        ":batching",
        ":job_files",
        "//common:text",
        "//proto:model",
        "//table:shrink_rule",
    ],
)

unit_test(
    name = "pass_test",
    deps = [
        ":pass",
        "//table:values",
    ],
)

unit_test(
    name = "predictor_test",
    data = ["//tests:stored_model"],
    deps = [
        ":predictor",
        "//tests/support:fakes",
    ],
)

library(
    name = "batching",
    deps = ["//dataset:pass_samples"],
)

library(
    name = "windows",
    deps = [
        ":gather",
        "//common:memory_limit",
        "//communicator/cluster:membership",
        "//communicator/transport:endpoint",
        "//model:label_scaler",
    ],
)

library(
    name = "schedule",
    deps = ["//common:clock"],
)

unit_test(
    name = "schedule_test",
    deps = [":schedule"],
)

unit_test(
    name = "windows_test",
    deps = [":windows"],
)

library(
    name = "unsaved_work",
    deps = [
        ":team",
        "//common:completion",
        "//common:flat",
        "//common:signals",
        "//common:termination",
        "//proto:store",
    ],
)

library(
    name = "safepoints",
    deps = [
        ":gather",
        ":job_saver",
        ":schedule",
        ":team",
        "//dataset:pass_samples",
    ],
)
