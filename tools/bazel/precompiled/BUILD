filegroup(
    name = "precompiled",
    srcs = [
        "product.h",
        "test.h",
        "//proto:checkpoint_header",
        "//proto:envelope_header",
        "//proto:model_header",
        "//proto:server_folder_header",
        "//proto:table_header",
        "//proto:table_service_header",
    ],
    visibility = ["//tools/bazel:__pkg__"],
)
