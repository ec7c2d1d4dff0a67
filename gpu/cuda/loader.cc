#include "gpu/cuda/loader.h"

#include <dlfcn.h>
#include <link.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>

#include "communicator/cluster/engine.h"
#include "communicator/cluster/visible_gpus.h"
#include "gpu/cuda/entry_point.h"

namespace parashard {
namespace {

namespace fs = std::filesystem;

constexpr char kLibrary[] = "libparashard_cuda.so";
constexpr char kVariable[] = "FLAGS_selected_gpus";

// The program or module that holds this code.
fs::path OwnFile() {
  Dl_info unused;
  link_map* object = nullptr;
  dladdr1(kLibrary, &unused, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  if (object != nullptr && object->l_name[0] != '\0') return object->l_name;
  std::error_code error;
  return fs::read_symlink("/proc/self/exe", error);
}

absl::StatusOr<fs::path> FindLibrary() {
  const fs::path own = OwnFile();
  // The package keeps its command in _bin.
  fs::path folder = own.parent_path();
  if (folder.filename() == "_bin") folder = folder.parent_path();
  const fs::path of_bazel = own.string() + ".runfiles/parashard/gpu/cuda";
  for (const fs::path& path : {folder / kLibrary, of_bazel / kLibrary}) {
    std::error_code error;
    if (!own.empty() && fs::exists(path, error)) return path;
  }
  return absl::NotFoundError(absl::StrCat("this parashard was built without CUDA: there is no ",
                                          (folder / kLibrary).string()));
}

// NCCL maps the memory of its host's other GPUs, and fails if it cannot open them. If it takes each
// task for a host, it uses the network instead. It reads the variable on its first use.
void KeepNcclOffOtherTasksGpus() {
  constexpr char kHostId[] = "NCCL_HOSTID";
  if (!ProcessVariable(kHostId).empty()) return;
  const std::optional<std::string> task = VisibleGpus(ProcessVariable).ConfinedTask("/dev");
  if (!task) return;
  setenv(kHostId, task->c_str(), /*overwrite=*/1);
  if (ProcessVariable("SLURM_LOCALID") != "0") return;
  std::fputs(
      "parashard: Slurm keeps this node's tasks from each other's GPUs, so NCCL joins them through "
      "the network, which is slower. Ask for GPUs with --gpus-per-node, and bind none.\n",
      stderr);
}

}  // namespace

absl::StatusOr<Device> OpenCudaDevice(std::optional<int> ordinal) {
  PS_ASSIGN_OR_RETURN(const int chosen, ordinal ? *ordinal : SelectedGpu());
  PS_ASSIGN_OR_RETURN(const fs::path path, FindLibrary());
  KeepNcclOffOtherTasksGpus();
  // It is never unloaded.
  void* library = dlopen(path.c_str(), RTLD_NOW);
  void* entry = library != nullptr ? dlsym(library, "ParashardOpenCuda") : nullptr;
  if (entry == nullptr) return Refused("the CUDA library cannot be loaded: ", dlerror());

  Backend* backend = nullptr;
  Failure failure = nullptr;
  switch (reinterpret_cast<decltype(&ParashardOpenCuda)>(entry)(chosen, &backend, &failure)) {
    case OpenResult::kDone:
      return Device(std::shared_ptr<Backend>(backend));
    case OpenResult::kNoGpu:
      return absl::NotFoundError(failure.message);
    case OpenResult::kBadOrdinal:
      return ordinal ? Invalid(failure.message) : At(kVariable, Invalid(failure.message));
    case OpenResult::kFailed:
      break;
  }
  return Refused(failure.message);
}

}  // namespace parashard
