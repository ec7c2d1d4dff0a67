workspace(name = "parashard")

load("//tools/bazel:environment.bzl", "conda_environment")

conda_environment(name = "env")

register_toolchains("//tools/bazel:toolchain")

# Bazel would otherwise download this for its own use.
local_repository(
    name = "rules_cc",
    path = "tools/bazel/rules_cc",
)
