// A process's role in its job, and a trainer's membership of it.

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "communicator/cluster/engine.h"
#include "communicator/cluster/own_host.h"
#include "communicator/transport/reserved_port.h"
#include "python/binding/module.h"
#include "python/binding/support/frames.h"
#include "python/binding/support/shared_types.h"

namespace parashard::python {
namespace {

// Ctrl-C at a barrier ends the job, as the others could no longer count on this trainer.
template <typename Call>
auto RunBarrier(const JobMembership& self, Call call) {
  return self.Use([&](BackgroundMembership& trainer, const Interrupt& interrupt) {
    return RunCancellable(*trainer.cancellation, interrupt,
                          [&]() -> decltype(call(trainer.membership)) {
                            PS_RETURN_IF_ERROR(trainer.AwaitJoined(nullptr));
                            const std::lock_guard lock(trainer.mutex);
                            return call(trainer.membership);
                          });
  });
}

// A `failure` ends the job for all. Returns soon, even if no server has ever answered.
void Leave(JobMembership& self, const std::string& failure) {
  constexpr Seconds kTimeToJoin(1);
  const Clock& clock = self.runtime().clock;
  self.Use([&](BackgroundMembership& trainer, const Interrupt&) {
    trainer.AwaitJoined(WithDeadline(nullptr, clock, kTimeToJoin)).IgnoreError();
    absl::Status outcome = trainer.cancellation->status();
    if (!failure.empty()) outcome.Update(Refused(failure));
    trainer.Abort();
    const std::lock_guard lock(trainer.mutex);
    trainer.membership.Leave(outcome).IgnoreError();
    return absl::OkStatus();
  });
  self.Close();
}

nb::list Gather(const JobMembership& self, const std::string& label, const nb::bytes& value) {
  const std::string own = ToString(value);
  nb::list values;
  for (const std::string& one :
       RunBarrier(self, [&](Membership& job) { return job.Gather(label, own); })) {
    values.append(ToBytes(one));
  }
  return values;
}

Buffer Sum(const JobMembership& self, const std::string& label, nb::handle values) {
  const Buffer own = Borrow(values);
  return Buffer::CopyOf<double>(
      RunBarrier(self, [&](Membership& job) { return job.Sum(label, own.As<double>()); }));
}

// In Python, the URL of a coordinator in etcd is a list of servers that has only that entry.
Role RoleWith(const std::vector<std::string>& servers) {
  Role role{.job_id = ProcessVariable("PADDLE_JOB_ID")};
  if (servers.size() == 1 && IsEtcdUrl(servers[0])) {
    role.coordinator = servers[0];
  } else {
    role.servers = Unwrap(ParseEndpoints("the servers", absl::StrJoin(servers, ",")));
  }
  return role;
}

// A port that the other trainers can reach.
struct HeldPort {
  explicit HeldPort(const std::string& server)
      : port(Unwrap(ReservedPort::Take(Unwrap(OwnHostFacing(RoleWith({server}).first_host()))))),
        endpoint(Endpoint{port.host, port.port}.ToString()) {}

  ReservedPort port;
  std::string endpoint;
};

}  // namespace

void DefineJobs(nb::module_& module) {
  nb::class_<Role>(module, "Role")
      .def("__init__",
           [](Role* self, const std::vector<std::string>& servers, uint32_t rank, uint32_t count) {
             Role role = RoleWith(servers);
             role.rank = rank;
             role.trainer_count = count;
             new (self) Role(std::move(role));
           })
      .def_ro("is_server", &Role::is_server)
      .def_ro("rank", &Role::rank)
      .def_ro("trainer_count", &Role::trainer_count)
      .def_prop_ro("servers", [](const Role& self) {
        nb::list servers;
        for (const Endpoint& server : self.servers) servers.append(server.ToString());
        if (self.servers.empty()) servers.append(self.coordinator);
        return servers;
      });
  module.def("role", [] {
    const std::optional<Role> role = Unwrap(Role::FromVariables(ProcessVariable));
    // Many lone tasks, such as those of a job array, may be clients of the same servers.
    const bool is_lone_task = role && role->trainer_count == 1 &&
                              ProcessVariable("TRAINING_ROLE").empty() &&
                              ProcessVariable("PADDLE_TRAINERS_NUM").empty();
    return is_lone_task ? std::nullopt : role;
  });

  module.def("place", [] {
    const PeerSettings place = Unwrap(PeerSettings::PlaceFrom(ProcessVariable));
    return nb::make_tuple(*place.rank, *place.size);
  });
  module.def("has_place", [] {
    return !ProcessVariable("PADDLE_TRAINER_ID").empty() ||
           Unwrap(Engine::FromVariables(ProcessVariable)).has_value();
  });
  module.def("selected_gpu", [] { return Unwrap(SelectedGpu()); });

  nb::class_<HeldPort>(module, "HeldPort")
      .def(nb::init<const std::string&>())
      .def_ro("endpoint", &HeldPort::endpoint);

  nb::class_<JobMembership>(module, "JobMembership")
      .def("__init__",
           [](JobMembership* self, const Role& role) {
             new (self) JobMembership([&](const Runtime& runtime, const Interrupt&)
                                          -> absl::StatusOr<std::unique_ptr<BackgroundMembership>> {
               PS_ASSIGN_OR_RETURN(const ServerSource servers, ServerSource::Of(role, runtime.log));
               return std::make_unique<BackgroundMembership>(runtime, role, servers.coordinator);
             });
           })
      .def("await_joined",
           [](const JobMembership& self, double timeout) {
             const Clock& clock = self.runtime().clock;
             self.Use([&](BackgroundMembership& trainer, const Interrupt& interrupt) {
               const std::optional<Seconds> limit = TimeLimit(timeout);
               return AbsenceAsTimeout(trainer.AwaitJoined(
                   limit ? WithDeadline(interrupt, clock, *limit,
                                        "server 0 did not answer within " + FormatSeconds(*limit))
                         : interrupt));
             });
           })
      .def("gather", Gather)
      .def("sum", Sum)
      .def("has_failed",
           [](const JobMembership& self) { return !self.object().cancellation->status().ok(); })
      .def("leave", Leave);
}

}  // namespace parashard::python
