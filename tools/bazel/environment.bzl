"""Makes the conda environment that `./dev` activates the repository `@env`."""

def _conda_environment_impl(ctx):
    prefix = ctx.getenv("PARASHARD_ENV")
    if not prefix:
        fail("PARASHARD_ENV is not set. Run Bazel as `./dev bazel ARGS`.")
    ctx.file("prefix.bzl", "PREFIX = %r\n" % prefix)
    ctx.symlink(Label("//tools/bazel:env.BUILD"), "BUILD")
    ctx.symlink(prefix + "/bin/flatc", "flatc")
    ctx.symlink(prefix + "/include/python3.12", "python")
    ctx.symlink(prefix + "/lib/python3.12/site-packages/nanobind", "nanobind")

conda_environment = repository_rule(implementation = _conda_environment_impl, local = True)
