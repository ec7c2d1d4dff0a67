#include <filesystem>

#include "checkpoint/convert/safetensors.h"
#include "common/io/s3/local_or_s3_file_system.h"
#include "common/io/url.h"
#include "common/text.h"
#include "serving/export/card_json.h"
#include "serving/export/export_source.h"
#include "serving/export/id_texts.h"
#include "tools/cli/checkpoint/checkpoint_commands.h"
#include "tools/cli/commands/python_host.h"
#include "worker/checkpointing/stored_card.h"

namespace parashard {
namespace {

std::string EndingOf(const ExportFlags& flags) {
  return std::filesystem::path(flags.file).extension();
}

absl::Status CheckFlags(const ExportFlags& flags) {
  if (flags.file == "-") return Invalid("an export cannot go to standard output");
  if (IsUrl(flags.file)) return Invalid("an export must go to a local file");
  const std::string ending = EndingOf(flags);
  if (!NeedsPython(flags) && !ending.empty() && ending != ".safetensors") {
    return Invalid(flags.file, ": the ending ", Quoted(ending),
                   " names no format that parashard exports. Give a name that ends in "
                   ".safetensors, .parquet or .onnx.");
  }
  if (flags.with_optimizer_state && NeedsPython(flags))
    return Invalid("--optimizer-state is only for safetensors");
  if (flags.ids_job && !NeedsPython(flags)) return Invalid("--ids is only for Parquet and ONNX");
  if (!flags.list_columns.empty() && ending != ".onnx") return Invalid("--list is only for ONNX");
  return absl::OkStatus();
}

absl::Status CheckMayReplace(const ExportFlags& flags) {
  std::error_code ignored;
  const std::filesystem::file_status existing =
      std::filesystem::symlink_status(flags.file, ignored);
  if (!exists(existing) || (is_regular_file(existing) && !EndingOf(flags).empty()))
    return absl::OkStatus();
  return Refused(flags.file,
                 " exists. An export replaces only a plain file whose name ends in .safetensors, "
                 ".parquet or .onnx.");
}

absl::Status Export(Process& process, const ExportFlags& flags) {
  PS_RETURN_IF_ERROR(CheckMayReplace(flags));
  LocalOrS3FileSystem files;
  PS_ASSIGN_OR_RETURN(const CheckpointReader checkpoint,
                      CheckpointReader::Open(files, flags.folder));
  PS_ASSIGN_OR_RETURN(const std::optional<ModelCard> card, ReadCard(checkpoint));
  if (!NeedsPython(flags)) {
    ExportOptions options{.with_optimizer_state = flags.with_optimizer_state};
    if (card) options.metadata[ModelCard::kAttachment] = CardJson(*card);
    return ExportSafetensors(checkpoint, files, flags.file, options, process.cancellation());
  }
  if (EndingOf(flags) == ".onnx" && (!card || card->spec.type == ModelType::kTorch)) {
    return Refused(checkpoint.folder(), card
                                            ? " holds a job's PyTorch module, which `serve --http` "
                                              "can serve. Only a built-in model becomes ONNX."
                                            : " holds no built-in model. Export a PyTorch model "
                                              "with ps.torch.freeze and torch.onnx.export.");
  }
  std::optional<IdSpool> ids;
  if (flags.ids_job) {
    if (!card)
      return Refused("--ids needs the model of a job, and ", checkpoint.folder(), " holds none");
    PS_ASSIGN_OR_RETURN(const JobConfig job, LoadJob(process, *flags.ids_job, {}));
    PS_ASSIGN_OR_RETURN(ids, FindIdTexts(*card, job, process.cancellation()));
  }
  return process.python()->write_export(ExportSource(checkpoint, card, ids, process.cancellation()),
                                        flags.file, flags.list_columns);
}

}  // namespace

bool NeedsPython(const ExportFlags& flags) {
  return EndingOf(flags) == ".parquet" || EndingOf(flags) == ".onnx";
}

Exit ExportCheckpoint(Process& process, const ExportFlags& flags) {
  if (const absl::Status checked = CheckFlags(flags); !checked.ok())
    return process.Fail(checked, Exit::kUsageError);
  return process.Finish(Export(process, flags));
}

}  // namespace parashard
