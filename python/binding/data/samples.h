#pragma once

// A dataset's samples, and their loading.

#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "common/concurrency/future.h"
#include "dataset/dataset.h"
#include "python/binding/data/arrow_files.h"
#include "python/binding/module.h"

namespace parashard::python {

// Which files to read, and how.
struct ReadConfig {
  // A slot of width 0 is sparse.
  ReadConfig(const std::vector<nb::bytes>& paths,
             const std::vector<std::pair<std::string, uint32_t>>& slots,
             const nb::bytes& pipe_command, const nb::bytes& download_command, int threads,
             uint64_t max_bad_rows, bool parse_ins_id, bool parse_content,
             const nb::object& open_columnar)
      : options{.max_bad_rows = max_bad_rows,
                .threads = threads,
                .limit_name = "the dataset's max_bad_rows"} {
    for (const nb::bytes& path : paths) shares.push_back({{ToString(path)}});
    options.read.pipe_command = ToString(pipe_command);
    options.read.format = {
        .format = Format::kMultislot,
        .container = Container::kByEnding,
        .label_kind = LabelKind::kUnused,
        .parse_ins_id = parse_ins_id,
        .parse_content = parse_content,
        .keeps_tags = true,
        // Its ids are numbers, and its tags are given as the bytes that they are.
        .spelling = {SpellingRule::kVerbatim}};
    options.read.open_columnar = OpenColumnarWith(open_columnar);
    options.read.download_command = ToString(download_command);
    empty.tag_count = (parse_ins_id ? 1 : 0) + (parse_content ? 1 : 0);
    for (const auto& [name, width] : slots) {
      options.read.format.slots.push_back({name, width > 0, std::max(width, 1U)});
      if (width > 0) widths.push_back(width);
      empty.dense_count += width;
      empty.slot_count += width == 0 ? 1 : 0;
    }
  }

  std::vector<FileShare> shares;
  LoadOptions options;
  std::vector<uint32_t> widths;
  Samples empty{0, 0};
};

// Loaded samples with an order. A shuffle makes a new order and shares the samples, so an iterator
// can keep the old one. Only a global shuffle that consumes the samples changes them.
struct OrderedSamples {
  ReadConfig config;
  std::shared_ptr<Dataset> data;
  std::vector<SampleRef> order;
};

// Reads the files on a thread of its own.
struct Loader {
  explicit Loader(ReadConfig read_config)
      : config(std::move(read_config)), thread([this] {
          absl::StatusOr<Dataset> loaded = Dataset::Load(config.shares, config.options, stop);
          if (loaded.ok()) *data = std::move(*loaded);
          done.Set(loaded.status());
        }) {}
  ~Loader() { stop.Cancel(absl::CancelledError("the load was given up")); }

  const ReadConfig config;
  const std::shared_ptr<Dataset> data = std::make_shared<Dataset>();
  const Future<absl::Status> done;
  Cancellation stop;
  std::jthread thread;
};

}  // namespace parashard::python
