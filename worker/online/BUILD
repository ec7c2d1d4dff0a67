load("//tools/bazel:defs.bzl", "library", "unit_test")

package(default_visibility = ["//:from_worker"])

library(
    name = "arrivals",
    deps = [
        "//common:logger",
        "//common:text",
        "//dataset:files",
        "//dataset/input:pipe_command",
        "//worker:job_files",
        "//worker/job",
    ],
)

library(
    name = "column_profile",
    deps = [
        ":figures",
        "//common:random",
        "//dataset",
        "//worker:learner",
    ],
)

library(
    name = "day_end",
    deps = [
        ":history",
        ":measuring",
        ":quality_gate",
        "//worker:learner",
    ],
)

library(
    name = "drift",
    deps = [
        ":history",
        "//common:text",
        "//dataset/format:columns",
        "//model:card",
    ],
)

library(
    name = "evaluation",
    deps = [
        ":figures",
        "//model:card",
        "//model:loss",
        "//worker:scores",
    ],
)

library(name = "figures")

library(
    name = "history",
    deps = [
        ":figures",
        "//common:status",
        "//proto:online",
    ],
)

library(
    name = "holdout",
    deps = [
        ":partition_feed",
        "//common:thread_pool",
        "//proto:online",
        "//worker:gather",
        "//worker:job_data",
    ],
)

library(
    name = "measuring",
    deps = [
        ":column_profile",
        ":evaluation",
        "//worker:data_checks",
        "//worker:learner",
    ],
)

library(
    name = "online",
    deps = [
        ":day_end",
        ":drift",
        ":holdout",
        ":measuring",
        ":partition_feed",
        ":partition_training",
        ":pass_log",
        ":quality_gate",
        ":refusals",
        "//common:flat",
        "//common:text",
        "//dataset/format:columns",
        "//worker:data_checks",
        "//worker:learner",
        "//worker:train_result",
        "//worker:unsaved_work",
    ],
)

library(
    name = "partition_feed",
    deps = [
        ":arrivals",
        "//worker:job_data",
    ],
)

library(
    name = "pass_log",
    deps = [
        ":figures",
        "//common:metrics",
        "//common:text",
        "//worker:learner",
    ],
)

library(
    name = "quality_gate",
    deps = [
        ":drift",
        ":evaluation",
        "//worker/job",
    ],
)

library(
    name = "refusals",
    deps = [
        ":figures",
        "//common:text",
        "//worker/job",
    ],
)

unit_test(
    name = "history_test",
    deps = [":drift"],
)

library(
    name = "partition_training",
    deps = [
        ":holdout",
        "//common:flat",
        "//common:signals",
        "//common:text",
        "//worker:gather",
        "//worker:learner",
        "//worker:unsaved_work",
    ],
)
