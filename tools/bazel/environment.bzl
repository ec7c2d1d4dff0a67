"""Makes repositories of the conda environments that `./dev` provides."""

def _prefix(ctx, variable, advice):
    prefix = ctx.getenv(variable)
    if not prefix:
        fail("%s is not set. %s" % (variable, advice))
    return prefix

def _toolchain_prefix(ctx):
    return _prefix(ctx, "PARASHARD_ENV", "Run Bazel as `./dev bazel ARGS`.")

def _conda_environment_impl(ctx):
    prefix = _toolchain_prefix(ctx)
    ctx.file("prefix.bzl", "PREFIX = %r\n" % prefix)
    ctx.symlink(Label("//tools/bazel:env.BUILD"), "BUILD")
    ctx.symlink(prefix + "/bin/flatc", "flatc")

conda_environment = repository_rule(implementation = _conda_environment_impl, local = True)

def _python_headers_impl(ctx):
    ctx.symlink(_toolchain_prefix(ctx) + "/lib/python3.12/site-packages/nanobind", "nanobind")
    prefix = _prefix(ctx, ctx.attr.variable, "Only `./dev wheel` builds for this Python.")
    ctx.symlink(prefix + "/include/python" + ctx.attr.version, "python")
    ctx.symlink(Label("//tools/bazel:nanobind.BUILD"), "BUILD")
    ctx.file("abi.bzl", "ABI_DEFINES = %r\n" % ctx.attr.defines)

python_headers = repository_rule(
    doc = "One Python's headers, and nanobind compiled against them.",
    implementation = _python_headers_impl,
    local = True,
    attrs = {
        "defines": attr.string_list(doc = "For nanobind and all that uses it."),
        "variable": attr.string(mandatory = True, doc = "It names the Python's environment."),
        "version": attr.string(mandatory = True),
    },
)
