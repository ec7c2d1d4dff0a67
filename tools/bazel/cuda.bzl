"""Builds a shared library with code for GPUs."""

load("@cuda//:toolkit.bzl", "HAS_CUDA", "HAS_NCCL")
load("@rules_cc//cc:defs.bzl", "cc_binary")

_NVCC_FLAGS = [
    "-std=c++20",
    "-O2",
    "-DNDEBUG",
    "--expt-relaxed-constexpr",
    "--Werror=all-warnings",
    "--compiler-options=-fPIC",
    # Newer cards compile the PTX when they load it.
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=[sm_90,compute_90]",
    # As on the processor, so that a rule gives the same bits.
    "--ftz=true",
    "--fmad=false",
    # ptxas then reports each kernel's registers and spills, which tests/install checks.
    "--resource-usage",
]

def _cuda_object_impl(ctx):
    output = ctx.actions.declare_file(ctx.label.name + ".pic.o")
    report = ctx.actions.declare_file(ctx.label.name + ".ptxas.txt")

    # buildifier: disable=native-cc-info
    headers = [dep[CcInfo].compilation_context.headers for dep in ctx.attr.deps]
    ctx.actions.run_shell(
        inputs = depset([ctx.file.src, ctx.file.nvcc] + ctx.files.hdrs, transitive = headers),
        outputs = [output, report],
        command = 'report=$1; shift; "$@" 2>"$report" || { cat "$report" >&2; exit 1; }',
        arguments = [report.path, ctx.file.nvcc.path] + _NVCC_FLAGS + ["-I.", "-c", ctx.file.src.path, "-o", output.path],
        env = {"PATH": "/usr/bin:/bin"},
        mnemonic = "Nvcc",
        progress_message = "Compiling %s for GPUs" % ctx.file.src.short_path,
    )
    return [DefaultInfo(files = depset([output]))]

_cuda_object = rule(
    implementation = _cuda_object_impl,
    attrs = {
        "deps": attr.label_list(),
        "hdrs": attr.label_list(allow_files = True),
        "nvcc": attr.label(allow_single_file = True),
        "src": attr.label(allow_single_file = [".cu"]),
    },
)

def _headers_of_impl(ctx):
    # buildifier: disable=native-cc-common
    # buildifier: disable=native-cc-info
    merged = cc_common.merge_cc_infos(cc_infos = [dep[CcInfo] for dep in ctx.attr.deps])
    return [CcInfo(compilation_context = merged.compilation_context)]  # buildifier: disable=native-cc-info

_headers_of = rule(
    doc = "The headers of some libraries, with none of their code for the linker.",
    implementation = _headers_of_impl,
    attrs = {"deps": attr.label_list()},
)

def cuda_library(name, kernels, srcs, with_nccl, without_nccl, exports, deps, **kwargs):
    """A shared library that needs only glibc, for each toolkit.

    NAME is built with this machine's toolkit; without one, there is no such target. cuda12/NAME is
    built for the wheel, with the toolkit of tools/environment/cuda12.yml.

    Args:
      name: its file's name.
      kernels: the source that nvcc compiles.
      srcs: the headers, and the sources for the usual compiler.
      with_nccl: a further source, if the toolkit has NCCL's header.
      without_nccl: what takes its place otherwise.
      exports: its linker version script.
      deps: libraries of which it uses only the headers.
      **kwargs: for cc_binary.
    """
    _headers_of(name = "headers", deps = deps)
    builds = [("cuda12/", "@cuda12", True, ["manual"])]
    if HAS_CUDA:
        builds.append(("", "@cuda", HAS_NCCL, []))
    for folder, toolkit, has_nccl, tags in builds:
        _cuda_object(
            name = folder + "kernels",
            src = kernels,
            hdrs = [file for file in srcs if file.endswith(".h")],
            nvcc = toolkit + "//:nvcc",
            tags = tags,
            deps = deps,
        )
        cc_binary(
            name = folder + name,
            srcs = srcs + [with_nccl if has_nccl else without_nccl, ":%skernels" % folder],
            linkopts = [
                "-Wl,--version-script=$(location %s)" % exports,
                "-Wl,--no-undefined,--gc-sections,--strip-all",
                "-static-libstdc++",
                "-static-libgcc",
            ],
            linkshared = True,
            tags = tags,
            deps = [":headers", exports, toolkit + "//:runtime"],
            **kwargs
        )
