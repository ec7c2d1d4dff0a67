#include "worker/config/job_config.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "common/io/encoding.h"
#include "common/os/cores.h"
#include "common/text.h"
#include "dataset/format/columns.h"
#include "worker/config/data_section.h"
#include "worker/config/online_section.h"
#include "worker/config/optimizer_section.h"
#include "worker/config/storage_sections.h"
#include "worker/config/toml/section.h"
#include "worker/config/transform_section.h"

namespace parashard {
namespace {

constexpr int64_t kAnyCount = std::numeric_limits<int64_t>::max();

// Enough for the next rows to travel while a batch is computed.
constexpr uint64_t kDefaultStaleness = 1;

absl::StatusOr<std::string> ReadText(const std::string& path) {
  constexpr size_t kLargest = 4 << 20;
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored))
    return Invalid("this is a folder, not a job file");
  const Cancellation never;
  PS_ASSIGN_OR_RETURN(std::unique_ptr<Source> source, OpenFile(path, never));
  if (path.ends_with(".py"))
    return Invalid("this is a script, not a job file. `parashard launch` runs scripts");
  PS_ASSIGN_OR_RETURN(source, DecodeText(std::move(source)));
  std::string text;
  PS_ASSIGN_OR_RETURN(const bool ended, source->AppendTo(text, kLargest));
  if (!ended) return Invalid("this is too large to be a job file");
  return text;
}

// 0 if it is absent.
uint64_t ReadSize(Section& section, std::string_view key) {
  const std::optional<std::string> text = section.Text(key);
  const uint64_t bytes = text ? ParseBytes(*text).value_or(0) : 0;
  if (text && bytes == 0)
    section.Reject(key, "must be a size such as \"20GiB\", not " + Quoted(*text));
  return bytes;
}

void ReadData(Section data, JobConfig& job) {
  job.train = data.Texts("train").value_or(job.train);
  job.test = data.Texts("test").value_or(job.test);
  if (job.train.empty()) data.Reject("train", "is required: it lists the files to train on");
  for (const auto& [key, patterns] : {std::pair{"train", &job.train}, {"test", &job.test}}) {
    if (std::ranges::count(*patterns, "") > 0) data.Reject(key, "holds an empty path");
  }
  job.read.format = ReadFormat(data);
  job.transforms = ReadTransforms(data);
  job.read.pipe_command = data.Text("pipe_command").value_or("");
  job.read.download_command = data.Text("download_cmd").value_or("");
  job.read.command_folder = job.folder;
  job.window_bytes = ReadSize(data, "window");
  job.max_bad_rows = data.Integer("max_bad_rows", 0, kAnyCount).value_or(0);
  if (job.model.loss == Loss::kSquared) {
    job.read.format.label_kind = LabelKind::kNumber;
    for (const char* key : {"positive", "negative", "group", "negative_rate"})
      data.NoteIgnored(key, "with the squared loss");
  } else {
    job.group = absl::AsciiStrToLower(data.Text("group").value_or(""));
    job.negative_rate = data.Number("negative_rate").value_or(1);
    const bool is_share = job.negative_rate > 0 && job.negative_rate <= 1;
    if (!is_share) data.Reject("negative_rate", "must be above 0 and at most 1");
  }
  const FormatOptions& format = job.read.format;
  if (format.more_labels.empty()) return;
  job.model.labels = {CanonicalName(format.label)};
  for (const std::string& label : format.more_labels)
    job.model.labels.push_back(CanonicalName(label));
  if (job.model.loss == Loss::kSquared)
    data.Reject("label", "can name only one column with the squared loss");
  if (job.negative_rate != 1) data.Reject("negative_rate", "can correct only a model of one label");
}

void ReadValidation(Section data, Section train, JobConfig& job) {
  if (job.online) {
    if (!data.IsNumber("validation") || data.Number("validation") != 0.0)
      data.NoteIgnored("validation", "in an online job, which holds samples out by itself");
  } else if (data.IsNumber("validation")) {
    const double share = job.validation_share.emplace(data.Number("validation").value_or(0));
    if (std::isnan(share) || share < 0 || share >= 1)
      data.Reject("validation", "must list files, or be a share under 1, such as 0.1");
    if (share > 0 && job.read.has_pipe()) {
      data.Reject("validation",
                  "must list files, as data.pipe_command need not give the same lines twice");
    }
  } else {
    job.validation = data.Texts("validation").value_or(job.validation);
    if (std::ranges::count(job.validation, "") > 0)
      data.Reject("validation", "holds an empty path");
  }
  if (job.has_validation()) {
    job.patience = train.Integer("patience", 1, 1'000'000);
  } else {
    train.NoteIgnored("patience", job.online ? "in an online job" : "without data.validation");
  }
}

ModelSpec ReadModel(Section model) {
  ModelSpec spec;
  spec.type = model.Choice<ModelType>("type", kModelNames).value_or(spec.type);
  spec.loss = model.Choice<Loss>("loss", kLossNames).value_or(spec.loss);
  spec.dim = model.Integer("dim", 1, ModelSpec::kMaxDim).value_or(spec.dim);
  spec.hidden = model.Integers("hidden", 1, ModelSpec::kMaxWidth).value_or(spec.hidden);
  if (spec.has_network() && spec.hidden.empty()) {
    model.Reject("hidden", "must list at least one layer. For none, use the type fm or lr");
  }
  const bool is_torch = spec.type == ModelType::kTorch;
  if (spec.has_network() || is_torch) {
    spec.dropout = model.Number("dropout").value_or(0);
    const bool is_chance = spec.dropout >= 0 && spec.dropout < 1;
    if (!is_chance) model.Reject("dropout", "must be from 0 to under 1");
  } else {
    model.NoteIgnored("dropout", "on a model with no hidden layers");
  }
  spec.module = model.Text("module").value_or("");
  spec.args = model.TableAsJson("args").value_or("{}");
  if (is_torch && !absl::StrContains(spec.module, ':'))
    model.Reject("module",
                 "must name a file or a module, and a class, as in \"my_model.py:Model\"");
  if (!is_torch && !spec.module.empty()) model.Reject("module", "needs model.type = \"torch\"");
  if (!is_torch) model.NoteIgnored("args", "on a built-in model");
  return spec;
}

std::optional<GpuSettings> ReadGpu(Section& train) {
  if (!train.Boolean("use_ps_gpu").value_or(false)) {
    for (const char* key : {"device", "gpu_memory"}) train.NoteIgnored(key, "without use_ps_gpu");
    return std::nullopt;
  }
  GpuSettings gpu;
  gpu.device = train.Choice<DeviceChoice>("device", kDeviceChoiceNames).value_or(gpu.device);
  if (const uint64_t memory = ReadSize(train, "gpu_memory"); memory > 0) gpu.memory = memory;
  return gpu;
}

void ReadTrain(Section train, JobConfig& job) {
  constexpr std::string_view kShuffles[] = {"none", "local", "global"};
  job.mode = train.Choice<Mode>("mode", kModeNames).value_or(job.mode);
  if (job.online) {
    train.NoteIgnored("epochs", "in an online job");
  } else {
    job.epochs = train.Integer("epochs", 1, 1'000'000);
  }
  job.batch_size = train.Integer("batch_size", 1, 1'000'000);
  job.shuffle = train.Choice<Shuffle>("shuffle", kShuffles).value_or(job.shuffle);
  job.seed = train.Integer("seed", 0, kAnyCount).value_or(0);
  job.threads = train.Integer("threads", 1, 1024);
  job.max_restarts = train.Integer("max_restarts", 0, 1'000'000).value_or(job.max_restarts);
  job.gpu = ReadGpu(train);
  if (job.gpu) job.mode = Mode::kSync;
  if (job.gpu &&
      (job.model.type == ModelType::kTorch || job.model.dropout > 0 || job.model.label_count() > 1))
    train.Reject("use_ps_gpu", "needs a built-in model with one label and no dropout");
  const std::string in_mode =
      job.gpu ? "with use_ps_gpu"
              : absl::StrCat("in ", kModeNames[static_cast<size_t>(job.mode)], " mode");
  if (job.mode == Mode::kAsync) {
    job.max_staleness = train.Integer("max_staleness", 0, 1'000'000'000);
    job.aggregates = train.Boolean("aggregate").value_or(true);
    if (job.aggregates && !job.max_staleness) job.max_staleness = kDefaultStaleness;
  } else {
    for (const char* key : {"max_staleness", "aggregate"}) train.NoteIgnored(key, in_mode);
  }
  if (job.mode == Mode::kGeo) {
    job.k_steps = train.Integer("k_steps", 1, 1'000'000'000);
  } else {
    train.NoteIgnored("k_steps", in_mode);
  }
}

Admission ReadAdmission(Section section) {
  Admission admission;
  admission.count = section.Integer("count", 0, Admission::kMaxCount).value_or(0);
  admission.probability = section.Number("probability").value_or(1);
  const bool is_chance = admission.probability > 0 && admission.probability <= 1;
  if (!is_chance) section.Reject("probability", "must be above 0 and at most 1");
  return admission;
}

}  // namespace

int DefaultThreads() {
  // A batch of the usual size has work for no more.
  constexpr int kMost = 8;
  return std::min(UsableCores(), kMost);
}

bool JobConfig::is_untuned() const {
  return !epochs && !batch_size && checkpoint.init_from.empty() &&
         std::ranges::none_of(shared_values, [](const auto& entry) {
           const std::string& key = entry.first;
           return key.starts_with("optimizer.") || key.starts_with("admission.") ||
                  key == "data.window";
         });
}

absl::StatusOr<JobConfig> JobConfig::Load(const std::string& path,
                                          const std::vector<std::string>& overrides) {
  PS_ASSIGN_OR_RETURN(const std::string text, At(path, ReadText(path)));
  PS_ASSIGN_OR_RETURN(Value document, Value::ParseToml(text, path));
  document.location = path;
  for (const std::string& assignment : overrides) PS_RETURN_IF_ERROR(document.Override(assignment));

  std::error_code ignored;
  JobConfig job{.file = std::filesystem::weakly_canonical(path, ignored),
                .folder = std::filesystem::path(path).parent_path()};
  if (job.folder.empty()) job.folder = ".";
  Diagnostics diagnostics(document);
  Section root = Section::Root(diagnostics);
  job.model = ReadModel(root.Child("model"));
  ReadData(root.Child("data"), job);
  job.online = ReadOnline(root.Child("online"), root.Child("data"), job.train);
  if (job.online && job.online->min_auc && job.model.loss == Loss::kSquared) {
    root.Child("online").Reject("min_auc", "needs the logistic loss. Use online.max_loss");
  }
  Section optimizers = root.Child("optimizer");
  job.sparse_optimizer = ReadSparseOptimizer(optimizers.Child("sparse"));
  job.dense_optimizer = ReadDenseOptimizer(optimizers.Child("dense"));
  ReadTrain(root.Child("train"), job);
  ReadValidation(root.Child("data"), root.Child("train"), job);
  job.admission = ReadAdmission(root.Child("admission"));
  job.checkpoint = ReadCheckpoint(root.Child("checkpoint"), job.folder, job.online.has_value());
  job.report_dir = ReadFolder(root.Child("report"), "dir", job.checkpoint.dir, job.folder);
  job.storage = ReadServer(root.Child("server"), job.folder);
  PS_RETURN_IF_ERROR(diagnostics.FirstProblem());

  job.notices = diagnostics.notices();
  job.shared_values = diagnostics.values();
  std::erase_if(job.shared_values, [](const auto& entry) {
    return entry.first == "train.threads" || entry.first == "train.gpu_memory" ||
           entry.first == "report.dir" || entry.first.starts_with("server.");
  });
  return job;
}

}  // namespace parashard
