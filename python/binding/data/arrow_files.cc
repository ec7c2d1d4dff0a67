#include "python/binding/data/arrow_files.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/binding/module.h"
#include "python/binding/support/callbacks.h"

namespace parashard::python {
namespace {

Column ToColumn(nb::handle parts) {
  const auto buffer = [&](int index) {
    return parts[index].is_none() ? Buffer() : Borrow(parts[index]);
  };
  return {static_cast<Column::Type>(nb::cast<int>(parts[0])),
          nb::cast<size_t>(parts[1]),
          nb::cast<size_t>(parts[2]),
          buffer(3),
          buffer(4),
          buffer(5),
          buffer(6),
          buffer(7)};
}

class ArrowFile final : public ColumnarFile {
 public:
  explicit ArrowFile(const nb::object& reader)
      : reader_(reader),
        names_(nb::cast<std::vector<std::string>>(reader.attr("names"))),
        group_sizes_(nb::cast<std::vector<uint64_t>>(reader.attr("group_sizes"))) {}

  const std::vector<std::string>& names() const override { return names_; }
  const std::vector<uint64_t>& group_sizes() const override { return group_sizes_; }

  absl::Status Select(const std::vector<size_t>& columns,
                      const std::vector<size_t>& groups) override {
    return InPython([&] {
      reader_.Call("select", columns, groups);
      return absl::OkStatus();
    });
  }

  absl::StatusOr<RecordBatch> Next() override {
    return InPython([&]() -> absl::StatusOr<RecordBatch> {
      const nb::object read = reader_.Call("next");
      RecordBatch batch{nb::cast<size_t>(read[0])};
      const nb::list columns(read[1]);
      for (const nb::handle column : columns) batch.columns.push_back(ToColumn(column));
      return batch;
    });
  }

 private:
  const Held reader_;
  const std::vector<std::string> names_;
  const std::vector<uint64_t> group_sizes_;
};

}  // namespace

OpenColumnar OpenColumnarWith(nb::object open) {
  return [open = Held(std::move(open))](const std::string& path,
                                        const std::optional<Buffer>& contents) {
    return InPython([&]() -> absl::StatusOr<std::unique_ptr<ColumnarFile>> {
      const nb::object bytes = contents ? nb::cast(*contents, nb::rv_policy::copy) : nb::none();
      return std::make_unique<ArrowFile>(open.Call("__call__", ToBytes(path), bytes));
    });
  };
}

}  // namespace parashard::python
