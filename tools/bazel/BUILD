load(":flags.bzl", "OPTIMIZED_FLAGS", "SANITIZED_FLAGS")
load(":toolchain.bzl", "clang_toolchain")

filegroup(name = "no_files")

clang_toolchain(
    name = "optimized",
    compile_flags = OPTIMIZED_FLAGS,
)

clang_toolchain(
    name = "asan",
    compile_flags = SANITIZED_FLAGS,
    sanitizer_flags = [
        "-fsanitize=address,undefined",
        "-fno-sanitize-recover=all",
    ],
)

clang_toolchain(
    name = "tsan",
    compile_flags = SANITIZED_FLAGS,
    sanitizer_flags = ["-fsanitize=thread"],
)

config_setting(
    name = "sanitized",
    values = {"define": "sanitized=1"},
    visibility = ["//visibility:public"],
)
