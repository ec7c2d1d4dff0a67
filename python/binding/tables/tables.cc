// The table client. Arrays come contiguous, aligned and of the right type and length.

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "communicator/client/published_version.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"

namespace parashard::python {
namespace {

// A pull of several tables that no one has waited for yet.
struct PullState {
  std::vector<TableSpec> specs;
  std::shared_ptr<PendingPull> pull;
};

void OpenTables(Tables* self, const Role& role, double timeout, const JobMembership* job) {
  const auto job_cancellation = job != nullptr ? job->object().cancellation : nullptr;
  new (self) Tables([&](Runtime runtime,
                        const Interrupt&) -> absl::StatusOr<std::unique_ptr<Connection>> {
    if (const std::optional<Seconds> limit = TimeLimit(timeout)) {
      runtime.timeouts.LimitTo(*limit, "the client's timeout");
    }
    PS_ASSIGN_OR_RETURN(ServerSource servers, ServerSource::Of(role, runtime.log));
    return std::make_unique<Connection>(std::move(runtime), std::move(servers), job_cancellation);
  });
}

Buffer Pull(const Tables& self, const TableSpec& spec, nb::handle keys, bool zeros,
            uint64_t version) {
  const Buffer views = Borrow(keys);
  Buffer rows = Buffer::Allocate<float>(views.As<Key>().size() * spec.dim);
  self.Use([&](Connection& connection, const Interrupt& interrupt) {
    return connection.tables.Pull(TableKeys(spec, views.As<Key>()),
                                  zeros ? OnMissing::kZeros : OnMissing::kInitialValue,
                                  rows.As<float>(), interrupt, version);
  });
  return rows;
}

ForkGuarded<PullState> StartPull(const Tables& self, std::vector<TableSpec> specs,
                                 const nb::list& keys, bool zeros, uint64_t version) {
  const Frames views = ToFrames(keys, /*may_change=*/false);
  auto state = std::make_shared<PullState>(std::move(specs));
  state->pull = self.Use([&](Connection& connection, const Interrupt&) {
    std::vector<TableKeys> batches;
    batches.reserve(views.size());
    for (size_t i = 0; i < views.size(); ++i)
      batches.emplace_back(state->specs.at(i), views[i].As<Key>());
    return connection.tables.StartPull(
        std::move(batches),
        {.missing = zeros ? OnMissing::kZeros : OnMissing::kInitialValue, .version = version});
  });
  return ForkGuarded<PullState>(std::move(state));
}

nb::list Collect(const ForkGuarded<PullState>& self) {
  const std::shared_ptr<PullState> state = self.Get();
  Frames rows;
  std::vector<std::span<float>> inverse;
  for (const TableKeys& batch : state->pull->batches()) {
    rows.push_back(Buffer::Allocate<float>(batch.order->inverse().size() * batch.spec->dim));
    inverse.push_back(rows.back().As<float>());
  }
  Blocking([&](const Interrupt& interrupt) { return state->pull->Collect(inverse, interrupt); });
  return ToList(rows);
}

ForkGuarded<Completion> StartPush(const Tables& self, const TableSpec& spec, const nb::list& arrays,
                                  bool are_weight_deltas) {
  const Frames views = ToFrames(arrays, /*may_change=*/false);
  return ForkGuarded<Completion>(self.Use([&](Connection& connection, const Interrupt&) {
    const TableGradients batch{.keys = TableKeys(spec, views.at(0).As<Key>()),
                               .values = views.at(1).As<float>(),
                               .counts = views.at(2).As<Counts>(),
                               .are_weight_deltas = are_weight_deltas};
    return connection.tables.StartPush({&batch, 1}, {});
  }));
}

void Insert(const Tables& self, const TableSpec& spec, nb::handle keys, nb::handle rows,
            bool overwrites) {
  self.UseDetached(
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

nb::list DescribeTables(const Tables& self, uint64_t version) {
  nb::list tables;
  for (const TableInfo& table : self.Use([&](Connection& connection, const Interrupt& interrupt) {
         return connection.tables.Describe(interrupt, version);
       })) {
    // Only some servers would take a push to a table that is still being created, or partly lost.
    if (table.servers < self.object().tables.servers().size()) continue;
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
  return self.UseDetached(
      [table, rule](Connection& connection) { return connection.tables.Shrink(table, rule); });
}

}  // namespace

void DefineTables(nb::module_& module) {
  nb::class_<ForkGuarded<PullState>>(module, "Pull").def("wait", Collect);
  nb::class_<ForkGuarded<Completion>>(module, "Push")
      .def("wait",
           [](const ForkGuarded<Completion>& self) {
             const auto push = self.Get();
             Blocking([&](const Interrupt& interrupt) { return push->Wait(interrupt); });
           })
      .def("is_done", [](const ForkGuarded<Completion>& self) { return self.Get()->is_done(); });

  nb::class_<Tables>(module, "Tables")
      .def("__init__", OpenTables, nb::arg(), nb::arg(), nb::arg().none())
      .def("connect",
           [](const Tables& self) {
             self.UseDetached([](Connection& connection) { return connection.Connect(); });
           })
      .def("create",
           [](const Tables& self, const TableSpec& spec, bool takes_any_seed) {
             self.UseDetached([spec, takes_any_seed](Connection& connection) {
               return connection.tables.CreateTable(spec, takes_any_seed);
             });
           })
      .def("set_date",
           [](const Tables& self, Day day) {
             self.UseDetached(
                 [day](Connection& connection) { return connection.tables.SetDate(day); });
           })
      .def("are_followers",
           [](const Tables& self) { return self.object().tables.servers().are_followers(); })
      .def("snapshot", TakeSnapshot)
      .def("describe", DescribeTables)
      .def("traffic", Traffic)
      .def("shrink", Shrink)
      .def("pull", Pull)
      .def("start_pull", StartPull)
      .def("start_push", StartPush)
      .def("insert", Insert)
      .def("close", &Tables::Close);
}

}  // namespace parashard::python
