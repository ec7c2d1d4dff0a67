// Saving and loading. Folders come absolute.

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "common/io/s3/local_or_s3_file_system.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"
#include "table/whole_row.h"
#include "worker/checkpointing/folder_lock.h"
#include "worker/checkpointing/saving.h"

namespace parashard::python {
namespace {

struct Checkpoint {
  LocalOrS3FileSystem files;
  std::optional<CheckpointReader> reader;
};

struct OpenCheckpoint {
  const Checkpoint* operator->() const { return shared.get(); }

  std::shared_ptr<const Checkpoint> shared;
};

nb::bytes Save(const Tables& tables, const nb::bytes& path, bool delta, const nb::dict& attached) {
  Attachments attachments;
  for (const auto& [name, data] : attached) attachments[nb::cast<std::string>(name)] = Borrow(data);
  return ToBytes(tables.UseDetached([folder = ToString(path), delta, attachments](
                                        Connection& connection) -> absl::StatusOr<std::string> {
    const Runtime& runtime = connection.runtime;
    PS_ASSIGN_OR_RETURN(
        const auto claim,
        FolderLock::Take(runtime, connection.tables, folder, /*may_take_over=*/false,
                         connection.cancellation,
                         {kCannotSave, "Only one client may save there at a time."}));
    PS_RETURN_IF_ERROR(At(kCannotSave, CheckHidesNoModel(runtime.files, folder, attachments)));
    return SaveDespiteRestarts(
        [&] {
          return At(kCannotSave,
                    PendingSave::Begin(connection.tables, runtime.files, folder, delta));
        },
        attachments, runtime.log);
  }));
}

OpenCheckpoint Open(const nb::bytes& path) {
  return Blocking([folder = ToString(path)](const Interrupt&) -> absl::StatusOr<OpenCheckpoint> {
    const auto checkpoint = std::make_shared<Checkpoint>();
    PS_ASSIGN_OR_RETURN(checkpoint->reader, CheckpointReader::Open(checkpoint->files, folder));
    return OpenCheckpoint{checkpoint};
  });
}

// The keys of a table's rows and candidates in some shards, and their whole rows.
nb::list ReadRows(const OpenCheckpoint& self, const std::string& name, uint32_t begin,
                  uint32_t end) {
  return ToList(Blocking([&](const Interrupt&) -> absl::StatusOr<Frames> {
    PS_ASSIGN_OR_RETURN(const size_t table, self->reader->FindTable(name));
    const size_t row_size = self->reader->tables()[table].row_size();
    std::vector<Key> keys;
    std::vector<float> rows;
    PS_RETURN_IF_ERROR(
        self->reader->Read(table, {begin, std::min(end, kShardCount)}, [&](const Entry& entry) {
          const bool is_row = entry.kind == EntryKind::kRow;
          keys.push_back(entry.key());
          if (is_row) rows.insert(rows.end(), entry.values(), entry.values() + row_size);
          rows.resize(keys.size() * WholeRowSize(row_size) - sizeof(RowTail) / sizeof(float));
          rows.insert(rows.end(),
                      {entry.counts.shows, entry.counts.clicks, is_row ? 1.0F : 0.0F, 0.0F});
          return absl::OkStatus();
        }));
    return Frames{Buffer::CopyOf<Key>(keys), Buffer::CopyOf<float>(rows)};
  }));
}

Servers::Replies DescribeServers(const Tables& tables) {
  return tables.Use([](Connection& connection, const Interrupt& interrupt) {
    return connection.tables.servers().ReadAll(TableRequest(proto::DescribeT{}), interrupt);
  });
}

}  // namespace

void DefineCheckpoints(nb::module_& module) {
  nb::class_<OpenCheckpoint>(module, "Checkpoint")
      .def("__init__", [](OpenCheckpoint* self,
                          const nb::bytes& path) { new (self) OpenCheckpoint(Open(path)); })
      .def("folder", [](const OpenCheckpoint& self) { return ToBytes(self->reader->folder()); })
      .def("tables",
           [](const OpenCheckpoint& self) {
             nb::list tables;
             for (const TableSpec& table : self->reader->tables()) tables.append(TableSpec(table));
             return tables;
           })
      .def("count_rows",
           [](const OpenCheckpoint& self, std::string_view name) {
             return self->reader->CountRows(Unwrap(self->reader->FindTable(name)));
           })
      .def("read_rows", ReadRows)
      .def("attachment", [](const OpenCheckpoint& self, std::string_view name) {
        const absl::StatusOr<Buffer> data = self->reader->Attachment(name);
        return data.ok() ? nb::object(ToBytes(data->view())) : nb::none();
      });
  module.def("save", Save);
  module.def("load", [](const Tables& tables, const OpenCheckpoint& checkpoint) {
    tables.UseDetached([checkpoint](Connection& connection) {
      return ReplaceTables(connection.tables, &*checkpoint->reader);
    });
  });
  module.def("owner",
             [](const Tables& tables) { return ToBytes(DescribeServers(tables)[0].owner); });
  module.def("has_manifest", [](const nb::bytes& path) {
    return Blocking([version = ToString(path)](const Interrupt&) {
      LocalOrS3FileSystem files;
      return HasManifest(files, version);
    });
  });
  module.def("is_half_written", [](const Tables& tables) {
    return std::ranges::any_of(DescribeServers(tables), &proto::TableReplyT::is_half_written);
  });
  module.def("set_owner", [](const Tables& tables, const nb::bytes& owner) {
    tables.UseDetached([text = ToString(owner)](Connection& connection) {
      const auto request = TableRequest(proto::SetOwnerT{.owner = text});
      return connection.tables.servers().ChangeAll(request).status();
    });
  });
}

}  // namespace parashard::python
