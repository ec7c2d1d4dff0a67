#include "checkpoint/convert/safetensors.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "common/json.h"
#include "common/random.h"
#include "common/text.h"
#include "nlohmann/json.hpp"

namespace parashard {
namespace {

using Json = nlohmann::ordered_json;

// One field of all the rows of a table.
struct Tensor {
  size_t item_bytes() const { return is_keys ? sizeof(Key) : sizeof(float); }

  size_t table;
  std::string name;
  std::vector<uint64_t> shape;
  size_t source;     // Where the field starts in an entry.
  size_t row_bytes;  // Its size there.
  bool is_keys = false;
  uint64_t begin = 0;  // In the file's data.
  uint64_t end = 0;
};

// The rows that a table's tensors have.
uint64_t TensorRows(const CheckpointReader& checkpoint, size_t table) {
  const TableSpec& spec = checkpoint.tables()[table];
  return spec.is_dense() ? spec.dense_rows() : checkpoint.CountRows(table);
}

std::vector<Tensor> TensorsOf(const CheckpointReader& checkpoint, size_t table, bool with_state) {
  const TableSpec& spec = checkpoint.tables()[table];
  const uint64_t rows = TensorRows(checkpoint, table);
  const size_t weight_bytes = spec.dim * sizeof(float);
  const size_t state_size = spec.optimizer.StateSize(spec.dim);
  std::vector<Tensor> tensors;
  if (spec.is_dense()) {
    tensors = {{table, "weights", {spec.dense_size}, sizeof(Entry), weight_bytes}};
  } else {
    constexpr size_t kCounts = offsetof(Entry, counts);
    tensors = {{table, "keys", {rows}, 0, sizeof(Key), /*is_keys=*/true},
               {table, "weights", {rows, spec.dim}, sizeof(Entry), weight_bytes},
               {table, "shows", {rows}, kCounts + offsetof(Counts, shows), sizeof(float)},
               {table, "clicks", {rows}, kCounts + offsetof(Counts, clicks), sizeof(float)}};
  }
  if (with_state && state_size > 0) {
    tensors.push_back({table,
                       "optimizer_state",
                       {rows, state_size},
                       sizeof(Entry) + weight_bytes,
                       state_size * sizeof(float)});
  }
  for (Tensor& tensor : tensors) tensor.name = absl::StrCat(spec.name, ".", tensor.name);
  return tensors;
}

// Sets each tensor's offsets, and returns the file's header.
std::string LayOut(std::vector<Tensor>& tensors, Json metadata) {
  // With the widest items first, all are aligned.
  std::ranges::stable_sort(tensors, std::greater(), &Tensor::item_bytes);
  Json header = {{"__metadata__", std::move(metadata)}};
  uint64_t offset = 0;
  for (Tensor& tensor : tensors) {
    uint64_t bytes = tensor.item_bytes();
    for (const uint64_t length : tensor.shape) bytes *= length;
    tensor.begin = offset;
    tensor.end = offset += bytes;
    header[tensor.name] = {{"dtype", tensor.is_keys ? "U64" : "F32"},
                           {"shape", tensor.shape},
                           {"data_offsets", {tensor.begin, tensor.end}}};
  }
  std::string text = JsonText(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const uint64_t size = text.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof(size)) + text;
}

// Gathers the rows of one tensor into large writes.
class TensorWriter {
 public:
  TensorWriter(WritableFile& file, uint64_t data_offset, const Tensor& tensor)
      : file_(file), data_offset_(data_offset), tensor_(tensor) {}

  absl::Status Put(uint64_t row, const Entry& entry) {
    constexpr size_t kWriteBytes = 1 << 20;
    const uint64_t offset = tensor_.begin + row * tensor_.row_bytes;
    if (offset != start_ + pending_.size() || pending_.size() >= kWriteBytes) {
      PS_RETURN_IF_ERROR(Flush());
      start_ = offset;
    }
    // The last row of a dense table is padded.
    pending_.append(reinterpret_cast<const char*>(&entry) + tensor_.source,
                    std::min<uint64_t>(tensor_.row_bytes, tensor_.end - offset));
    return absl::OkStatus();
  }

  absl::Status Flush() { return file_.WriteAt(data_offset_ + start_, std::exchange(pending_, {})); }

 private:
  WritableFile& file_;
  const uint64_t data_offset_;
  const Tensor& tensor_;
  uint64_t start_ = 0;
  std::string pending_;
};

absl::Status WriteTable(const CheckpointReader& checkpoint, size_t table,
                        std::deque<TensorWriter>& writers, const Cancellation& cancellation) {
  const TableSpec& spec = checkpoint.tables()[table];
  const auto miscounted = [&] {
    return absl::DataLossError(absl::StrCat(checkpoint.folder(), ": table ", Quoted(spec.name),
                                            " does not have the rows that the manifest says"));
  };
  const uint64_t tensor_rows = TensorRows(checkpoint, table);
  uint64_t rows = 0;
  PS_RETURN_IF_ERROR(checkpoint.Read(table, ShardRange(), [&](const Entry& entry) {
    if (entry.kind != EntryKind::kRow) return absl::OkStatus();
    const uint64_t row = spec.is_dense() ? entry.key() : rows;
    if (row >= tensor_rows) return miscounted();
    for (TensorWriter& writer : writers) {
      PS_RETURN_IF_ERROR(writer.Put(row, entry));
    }
    return ++rows % 4096 == 0 ? cancellation.status() : absl::OkStatus();
  }));
  for (TensorWriter& writer : writers) PS_RETURN_IF_ERROR(writer.Flush());
  return rows == checkpoint.CountRows(table) ? absl::OkStatus() : miscounted();
}

}  // namespace

absl::Status ExportSafetensors(const CheckpointReader& checkpoint, FileSystem& files,
                               const std::string& path, const ExportOptions& options,
                               const Cancellation& cancellation) {
  std::vector<Tensor> tensors;
  Json metadata = Json::object();
  for (const auto& [name, text] : options.metadata) metadata[name] = text;
  for (size_t table = 0; table < checkpoint.tables().size(); ++table) {
    const TableSpec& spec = checkpoint.tables()[table];
    // No disk holds this, and the tensors' offsets would overflow.
    constexpr double kMaxFloats = 0x1p50;
    const double rows = spec.is_dense() ? spec.dense_size / spec.dim : checkpoint.CountRows(table);
    if (rows * spec.row_size() > kMaxFloats)
      return Invalid(checkpoint.folder(), ": table ", Quoted(spec.name), " is too large to export");
    metadata[spec.name + ".optimizer"] = kOptimizerNames[static_cast<size_t>(spec.optimizer.kind)];
    std::ranges::move(TensorsOf(checkpoint, table, options.with_optimizer_state),
                      std::back_inserter(tensors));
  }
  const std::string header = LayOut(tensors, std::move(metadata));

  const std::string draft = absl::StrCat(path, ".partial-", absl::Hex(UniqueId()));
  PS_ASSIGN_OR_RETURN(const auto file, files.Create(draft));
  const absl::Cleanup remove_draft = [&] { files.Remove(draft).IgnoreError(); };
  PS_RETURN_IF_ERROR(file->Append(header));
  if (!tensors.empty() && tensors.back().end > 0) {
    // Rows that a dense table never got stay zeros, at the end of the file too.
    PS_RETURN_IF_ERROR(file->WriteAt(header.size() + tensors.back().end - 1, std::string(1, '\0')));
  }
  for (size_t table = 0; table < checkpoint.tables().size(); ++table) {
    std::deque<TensorWriter> writers;
    for (const Tensor& tensor : tensors) {
      if (tensor.table == table) writers.emplace_back(*file, header.size(), tensor);
    }
    PS_RETURN_IF_ERROR(WriteTable(checkpoint, table, writers, cancellation));
  }
  PS_RETURN_IF_ERROR(file->Sync());
  return files.Rename(draft, path);
}

}  // namespace parashard
