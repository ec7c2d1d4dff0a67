// The table client. Arrays come contiguous, aligned and of the right type and length.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "communicator/client/published_version.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/parts.h"

namespace parashard::python {
namespace {

// A pull of several tables that no one has waited for yet.
struct Pulling {
  std::vector<TableSpec> specs;
  std::shared_ptr<PendingPull> pull;
};

void Open(Tables* self, const Role& role, double timeout, const Job* job) {
  const auto job_cancellation = job != nullptr ? job->part().cancellation() : nullptr;
  new (self)
      Tables([&](Runtime runtime, const Interrupt&) -> absl::StatusOr<std::unique_ptr<Connection>> {
        if (const std::optional<Seconds> limit = TimeLimit(timeout)) {
          runtime.timeouts.LimitTo(*limit, "the client's timeout");
        }
        return std::make_unique<Connection>(std::move(runtime), role.servers, job_cancellation);
      });
}

Buffer Pull(const Tables& self, const TableSpec& spec, nb::handle keys, bool zeros,
            uint64_t version) {
  const Buffer borrowed = Borrow(keys);
  Buffer rows = Buffer::Allocate<float>(borrowed.As<Key>().size() * spec.dim);
  self.Use([&](Connection& connection, const Interrupt& interrupt) {
    return connection.tables.Pull(TableKeys(spec, borrowed.As<Key>()),
                                  zeros ? OnMissing::kZeros : OnMissing::kInitialValue,
                                  rows.As<float>(), interrupt, version);
  });
  return rows;
}

Unforked<Pulling> StartPull(const Tables& self, std::vector<TableSpec> specs, const nb::list& keys,
                            bool zeros, uint64_t version) {
  const Frames borrowed = ToFrames(keys, /*may_change=*/false);
  auto pulling = std::make_shared<Pulling>(std::move(specs));
  pulling->pull = self.Use([&](Connection& connection, const Interrupt&) {
    std::vector<TableKeys> batches;
    batches.reserve(borrowed.size());
    for (size_t i = 0; i < borrowed.size(); ++i)
      batches.emplace_back(pulling->specs.at(i), borrowed[i].As<Key>());
    return connection.tables.StartPull(
        std::move(batches),
        {.missing = zeros ? OnMissing::kZeros : OnMissing::kInitialValue, .version = version});
  });
  return Unforked<Pulling>(std::move(pulling));
}

nb::list Collect(const Unforked<Pulling>& self) {
  const std::shared_ptr<Pulling> pulling = self.Get();
  Frames rows;
  std::vector<std::span<float>> places;
  for (const TableKeys& batch : pulling->pull->batches()) {
    rows.push_back(Buffer::Allocate<float>(batch.order->places().size() * batch.spec->dim));
    places.push_back(rows.back().As<float>());
  }
  Blocking([&](const Interrupt& interrupt) { return pulling->pull->Collect(places, interrupt); });
  return ToList(rows);
}

Unforked<Completion> StartPush(const Tables& self, const TableSpec& spec, const nb::list& arrays,
                               bool are_changes) {
  const Frames borrowed = ToFrames(arrays, /*may_change=*/false);
  return Unforked<Completion>(self.Use([&](Connection& connection, const Interrupt&) {
    const TableGradients batch{.keys = TableKeys(spec, borrowed.at(0).As<Key>()),
                               .values = borrowed.at(1).As<float>(),
                               .counts = borrowed.at(2).As<Counts>(),
                               .are_changes = are_changes};
    return connection.tables.StartPush({&batch, 1}, {});
  }));
}

void Insert(const Tables& self, const TableSpec& spec, nb::handle keys, nb::handle rows,
            bool overwrites) {
  self.UseAside(
      [spec, keys = Borrow(keys), rows = Borrow(rows), overwrites](Connection& connection) {
        return connection.tables.Insert(spec, keys.As<Key>(), rows.As<float>(),
                                        overwrites ? OnConflict::kOverwrite : OnConflict::kKeep);
      });
}

nb::tuple TakeSnapshot(const Tables& self) {
  const PublishedVersion snapshot =
      self.Use([](Connection& connection, const Interrupt& interrupt) {
        return PublishedVersion::Take(connection.tables.servers(), interrupt);
      });
  return nb::make_tuple(snapshot.id, snapshot.number);
}

nb::list Describe(const Tables& self, uint64_t version) {
  nb::list tables;
  for (const TableInfo& table : self.Use([&](Connection& connection, const Interrupt& interrupt) {
         return connection.tables.Describe(interrupt, version);
       })) {
    // Only some servers would take a push to a table that is still being created, or partly lost.
    if (table.servers < self.part().tables.servers().size()) continue;
    tables.append(nb::make_tuple(TableSpec(table.spec), table.rows));
  }
  return tables;
}

// For tests, the rows that the servers have moved: pulled, pushed, fetched and written back.
nb::dict Traffic(const Tables& self) {
  nb::dict tables;
  for (const TableInfo& table : self.Use([](Connection& connection, const Interrupt& interrupt) {
         return connection.tables.Describe(interrupt);
       })) {
    const auto& rows = table.traffic;
    tables[table.spec.name.c_str()] = nb::make_tuple(rows.pulled_rows, rows.pushed_rows,
                                                     rows.fetched_rows, rows.written_back_rows);
  }
  return tables;
}

uint64_t Shrink(const Tables& self, const std::string& table, float decay, float miss_weight,
                float click_weight, float min_score, uint32_t max_unseen_days) {
  const ShrinkRule rule{decay, miss_weight, click_weight, min_score, max_unseen_days};
  Unwrap(rule.Validate());
  return self.UseAside(
      [table, rule](Connection& connection) { return connection.tables.Shrink(table, rule); });
}

}  // namespace

void DefineTables(nb::module_& module) {
  nb::class_<Unforked<Pulling>>(module, "Pull").def("wait", Collect);
  nb::class_<Unforked<Completion>>(module, "Push")
      .def("wait",
           [](const Unforked<Completion>& self) {
             const auto push = self.Get();
             Blocking([&](const Interrupt& interrupt) { return push->Wait(interrupt); });
           })
      .def("is_done", [](const Unforked<Completion>& self) { return self.Get()->is_done(); });

  nb::class_<Tables>(module, "Tables")
      .def("__init__", Open, nb::arg(), nb::arg(), nb::arg().none())
      .def("connect",
           [](const Tables& self) {
             self.UseAside([](Connection& connection) { return connection.tables.Connect(); });
           })
      .def("create",
           [](const Tables& self, const TableSpec& spec, bool takes_any_seed) {
             self.UseAside([spec, takes_any_seed](Connection& connection) {
               return connection.tables.CreateTable(spec, takes_any_seed);
             });
           })
      .def(
          "set_date",
          [](const Tables& self, Day day) {
            self.UseAside([day](Connection& connection) { return connection.tables.SetDate(day); });
          })
      .def("are_followers",
           [](const Tables& self) { return self.part().tables.servers().are_followers(); })
      .def("snapshot", TakeSnapshot)
      .def("describe", Describe)
      .def("traffic", Traffic)
      .def("shrink", Shrink)
      .def("pull", Pull)
      .def("start_pull", StartPull)
      .def("start_push", StartPush)
      .def("insert", Insert)
      .def("close", &Tables::Close);
}

}  // namespace parashard::python
