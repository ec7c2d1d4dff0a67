// Copying, replacing and tuning sparse tables. See table/whole_row.h for whole rows.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <numeric>

#include "communicator/client/gpu_pass_client.h"
#include "communicator/client/servers.h"
#include "communicator/client/whole_rows.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"
#include "table/spec_codec.h"

namespace parashard::python {
namespace {

constexpr size_t kKeysPerPage = 32768;

// Sends each server all of `changes`, in one round trip.
absl::Status ChangeAll(Servers& servers, const std::vector<proto::TableRequestT>& changes) {
  PS_RETURN_IF_ERROR(servers.Epoch().status());
  const auto applied = std::make_shared<Completion>(servers.size() * changes.size());
  for (const proto::TableRequestT& change : changes) {
    const auto together = servers.KeepTogether();
    for (size_t server = 0; server < servers.size(); ++server) {
      servers[server].Change(change, {}, [applied](const absl::StatusOr<Message>& reply) {
        applied->FinishPart(reply.status());
      });
    }
  }
  return applied->Wait();
}

void Change(const Tables& tables, std::vector<proto::TableRequestT> changes) {
  tables.UseDetached([changes = std::move(changes)](Connection& connection) {
    return ChangeAll(connection.tables.servers(), changes);
  });
}

template <typename Operation>
proto::TableRequestT RequestWith(const TableSpec& spec) {
  Operation operation;
  operation.spec = EncodeSpec(spec);
  return TableRequest(std::move(operation));
}

void Tune(const Tables& tables, const std::vector<TableSpec>& specs) {
  std::vector<proto::TableRequestT> changes;
  changes.reserve(specs.size());
  for (const TableSpec& spec : specs) changes.push_back(RequestWith<proto::TuneTableT>(spec));
  Change(tables, std::move(changes));
}

// Up to `max_keys` keys of rows and candidates, in the order of their hashes, from the one `after`.
Buffer ListKeys(const Tables& tables, const std::string& name, size_t max_keys,
                std::optional<Key> after) {
  return tables.Use([&](Connection& connection,
                        const Interrupt& interrupt) -> absl::StatusOr<Buffer> {
    Servers& servers = connection.tables.servers();
    PS_RETURN_IF_ERROR(servers.Epoch().status());
    std::vector<Key> keys;
    uint64_t first_hash = after ? Mix(*after) + 1 : 0;
    if (after && first_hash == 0) return Buffer();
    while (keys.size() < max_keys) {
      const uint32_t shard = ShardOfHash(first_hash);
      const uint32_t server = servers.map().ServerOf(shard);
      const auto limit = static_cast<uint32_t>(std::min(kKeysPerPage, max_keys - keys.size()));
      const Future<absl::StatusOr<Message>> reply;
      servers[server].Read(
          TableRequest(proto::ListKeysT{.name = name, .first_hash = first_hash, .limit = limit}),
          {}, limit * sizeof(Key),
          [reply](absl::StatusOr<Message> message) { reply.Set(std::move(message)); });
      PS_ASSIGN_OR_RETURN(const Message page, reply.Wait(interrupt));
      if (page.arrays.size() != 1) return absl::DataLossError("a server's reply is malformed");
      const std::span<const Key> listed = page.arrays[0].As<Key>();
      keys.insert(keys.end(), listed.begin(), listed.end());
      // A page that is not full ends its partition.
      const ShardRange shards = servers.map().ShardsOf(server);
      const uint64_t end =
          PartitionShards::At(shards, PartitionShards::IndexOf(shards, shard)).own.end;
      first_hash = listed.size() < limit ? end << (64 - kShardBits) : Mix(listed.back()) + 1;
      if (first_hash == 0) break;
    }
    return Buffer::CopyOf<Key>(keys);
  });
}

// The indexes of `keys`, and those keys, in the order of their hashes.
std::pair<std::vector<size_t>, std::vector<Key>> InHashOrder(std::span<const Key> keys) {
  std::vector<size_t> indexes(keys.size());
  std::iota(indexes.begin(), indexes.end(), 0);
  std::ranges::sort(indexes, {}, [&](size_t index) { return Mix(keys[index]); });
  std::vector<Key> sorted(keys.size());
  std::ranges::transform(indexes, sorted.begin(), [&](size_t index) { return keys[index]; });
  return {std::move(indexes), std::move(sorted)};
}

// The keys must be distinct, here and in WriteRows.
Buffer FetchRows(const Tables& tables, const TableSpec& spec, nb::handle given) {
  const Buffer keys = Borrow(given);
  const size_t width = WholeRowSize(spec.row_size());
  Buffer rows = Buffer::Allocate<float>(keys.As<Key>().size() * width);
  tables.Use([&](Connection& connection, const Interrupt& interrupt) -> absl::Status {
    const auto [indexes, sorted] = InHashOrder(keys.As<Key>());
    std::vector<float> fetched(sorted.size() * width);
    PS_RETURN_IF_ERROR(GpuPassClient(connection.tables, 0).Fetch(spec, sorted, fetched, interrupt));
    for (size_t i = 0; i < indexes.size(); ++i) {
      std::copy_n(&fetched[i * width], width, &rows.As<float>()[indexes[i] * width]);
    }
    return absl::OkStatus();
  });
  return rows;
}

void WriteRows(const Tables& tables, const TableSpec& spec, nb::handle keys, nb::handle rows) {
  tables.UseDetached(
      [spec, keys = Borrow(keys), rows = Borrow(rows)](Connection& connection) -> absl::Status {
        const size_t width = WholeRowSize(spec.row_size());
        PS_RETURN_IF_ERROR(CheckWholeShape(spec, keys.As<Key>().size(), rows.As<float>().size()));
        const auto [indexes, sorted] = InHashOrder(keys.As<Key>());
        std::vector<float> written(sorted.size() * width);
        for (size_t i = 0; i < indexes.size(); ++i) {
          std::copy_n(&rows.As<float>()[indexes[i] * width], width, &written[i * width]);
          written[(i + 1) * width - 1] = 1;  // RowTail::has_changed.
        }
        return GpuPassClient(connection.tables, 0).WriteBack(spec, sorted, written);
      });
}

uint64_t DeleteRows(const Tables& tables, const std::string& name, nb::handle given) {
  return tables.UseDetached([name, keys = Borrow(given)](Connection& connection) {
    return connection.tables.DeleteRows(name, keys.As<Key>());
  });
}

}  // namespace

void DefineWholeTables(nb::module_& module) {
  module.def("tune", Tune);
  module.def("list_keys", ListKeys, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
  module.def("fetch_rows", FetchRows);
  module.def("write_rows", WriteRows);
  module.def("delete_rows", DeleteRows);
  module.def("drop_table", [](const Tables& tables, const std::string& name) {
    tables.UseDetached(
        [name](Connection& connection) { return connection.tables.DropTable(name); });
  });
  module.def("reset_table", [](const Tables& tables, const TableSpec& spec) {
    Change(tables, {RequestWith<proto::ResetTableT>(spec)});
  });
  module.def("set_seed", [](const Tables& tables, const std::string& name, uint64_t seed) {
    Change(tables, {TableRequest(proto::SetSeedT{.name = name, .seed = seed})});
  });
}

}  // namespace parashard::python
