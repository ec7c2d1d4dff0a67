"""Runs clang-tidy as a build action for each target, so results are cached.

Most of its time goes to headers, so a target's sources are checked as one unit, as in a unity build.
Their file-local names must therefore differ.
"""

load("@env//:prefix.bzl", "PREFIX")
load(":flags.bzl", "COMPILE_FLAGS", "OPTIMIZED_FLAGS", "include_precompiled")

def _check(ctx, sources, context):
    passed = ctx.actions.declare_file(ctx.label.name + ".tidy")
    args = ctx.actions.args()
    args.add_all([passed, "--quiet", "--config-file", ctx.file._config, sources[-1], "--"])
    args.add_all(COMPILE_FLAGS + OPTIMIZED_FLAGS)
    if "no_precompiled_header" not in ctx.features:
        is_test = "test_code" in ctx.features
        args.add_all(include_precompiled(ctx.file._test_header if is_test else ctx.file._product_header))
    args.add_all(context.defines, format_each = "-D%s")
    args.add_all(context.local_defines, format_each = "-D%s")
    args.add_all(context.quote_includes, before_each = "-iquote")
    args.add_all(context.system_includes, before_each = "-isystem")
    args.add_all(sources[:-1], before_each = "-include")
    ctx.actions.run_shell(
        inputs = depset(sources + [ctx.file._config] + ctx.files._precompiled, transitive = [context.headers]),
        outputs = [passed],
        arguments = [args],
        command = 'out=$1; shift; %s/bin/clang-tidy "$@" >"$out" 2>&1 || { cat "$out"; exit 1; }' % PREFIX,
        mnemonic = "ClangTidy",
        progress_message = "clang-tidy %{label}",
    )
    return passed

def _clang_tidy_impl(target, ctx):
    # buildifier: disable=native-cc-info
    if CcInfo not in target:
        return []
    context = target[CcInfo].compilation_context  # buildifier: disable=native-cc-info
    sources = [file for file in getattr(ctx.rule.files, "srcs", []) if file.extension == "cc"]
    return [OutputGroupInfo(clang_tidy = depset([_check(ctx, sources, context)] if sources else []))]

clang_tidy = aspect(
    implementation = _clang_tidy_impl,
    attrs = {
        "_config": attr.label(default = "//:.clang-tidy", allow_single_file = True),
        "_precompiled": attr.label(default = ":optimized_files", cfg = "exec"),
        "_product_header": attr.label(default = ":optimized_product", allow_single_file = True, cfg = "exec"),
        "_test_header": attr.label(default = ":optimized_test", allow_single_file = True, cfg = "exec"),
    },
)
