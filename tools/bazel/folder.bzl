"""Gathers files into a folder."""

def _folder_impl(ctx):
    folder = ctx.actions.declare_directory(ctx.label.name)
    places = {file: file.short_path.removeprefix(ctx.label.package + "/") for file in ctx.files.srcs}
    for target, place in ctx.attr.placed.items():
        places[target.files.to_list()[0]] = place
    ctx.actions.run_shell(
        inputs = places.keys(),
        outputs = [folder],
        command = " && ".join([
            "install -D '%s' '%s/%s'" % (file.path, folder.path, place)
            for file, place in places.items()
        ]),
        mnemonic = "Folder",
    )
    return [DefaultInfo(files = depset([folder]))]

folder = rule(
    implementation = _folder_impl,
    attrs = {
        "placed": attr.label_keyed_string_dict(doc = "Targets of one file, and its path in the folder."),
        "srcs": attr.label_list(allow_files = True, doc = "These keep their paths in the package."),
    },
)
