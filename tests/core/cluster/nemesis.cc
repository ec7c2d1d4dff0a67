#include "tests/core/cluster/nemesis.h"

#include <algorithm>
#include <utility>

namespace parashard {
namespace {

enum class Fault {
  kLoseReplicas,
  kCrash,
  kJoin,
  kDrain,
  kHandOver,
  kPause,
  kIsolate,
  kCutOffFromCoordinator,
  kCutOneWay,
  kCutOffFromEtcd,
  kCount
};

}  // namespace

void Nemesis::Note(std::string_view event) {
  history_.push_back(absl::StrCat(cluster_.now().count(), ": ", event));
}

void Nemesis::Note(std::string_view fault, size_t machine) {
  Note(absl::StrCat(fault, ": host", machine));
}

size_t Nemesis::PickVictim() {
  std::vector<size_t> copying;
  for (const Placement& one : cluster_.map().partitions) {
    if (one.learner_since == 0) continue;
    copying.push_back(cluster_.MachineOf(one.primary()));
    copying.push_back(cluster_.MachineOf(one.learner));
  }
  while (true) {
    const size_t machine = !copying.empty() && random_.Below(2) == 0
                               ? copying[random_.Below(copying.size())]
                               : random_.Below(machine_count());
    if (is_running(machine)) return machine;
  }
}

FakeWorld::Process& Nemesis::PickClient() {
  const size_t client =
      random_.Below(3) == 0 ? Workload::kReader : random_.Below(Workload::kClients);
  return cluster_.clients[client].process;
}

void Nemesis::TrainUntil(const std::function<bool()>& condition) {
  Seconds last = cluster_.now();
  cluster_.StepUntil([&] {
    // Requests come both between ticks and in the midst of the servers' work.
    if (std::exchange(last, cluster_.now()) != cluster_.now() || random_.Below(400) == 0) {
      const uint64_t kind = random_.Below(300);
      if (kind < 125) workload_.Push(random_.Below(Workload::kClients));
      if (kind >= 125 && kind < 250) workload_.Pull(random_.Below(Workload::kClients));
      if (kind == 250) workload_.Shrink();
    }
    return condition();
  });
}

void Nemesis::Train(Seconds longest) {
  const Seconds end = cluster_.now() + longest * random_.Uniform();
  uint64_t further_steps = random_.Below(60);
  TrainUntil([&] { return cluster_.now() >= end && further_steps-- == 0; });
}

void Nemesis::Heal() {
  cluster_.world.Heal();
  cluster_.etcd.Heal();
  size_t usable = 0;
  for (size_t machine = 0; machine < machine_count(); ++machine) {
    const Member* member = cluster_.MemberOn(machine);
    const bool is_draining = member != nullptr && member->is_draining;
    if (!is_running(machine)) continue;
    process(machine).frozen = false;
    if (!is_draining) ++usable;
  }
  for (size_t machine = 0; machine < machine_count() && usable < storage().replicas; ++machine) {
    if (is_running(machine)) continue;
    Note("start, as servers are lacking", machine);
    cluster_.Start(machine);
    ++usable;
  }
}

void Nemesis::AwaitReplicas() {
  Note("heal");
  Heal();
  // Until then, the coordinator may yet hear of a silence that has just ended.
  const Seconds earliest = cluster_.now() + Seconds(2);
  Seconds next_heal = earliest;
  TrainUntil([&] {
    // A drain that was on its way may have left too few servers.
    if (cluster_.now() > next_heal) {
      next_heal += Seconds(5);
      Heal();
    }
    return cluster_.now() >= earliest && cluster_.map().CountUnderReplicated() == 0 &&
           cluster_.is_map_current();
  });
}

void Nemesis::AwaitSettled() {
  AwaitReplicas();
  TrainUntil([&] { return cluster_.is_settled(); });
}

void Nemesis::Join() {
  std::vector<size_t> idle;
  for (size_t machine = 0; machine < machine_count(); ++machine) {
    if (!is_running(machine)) idle.push_back(machine);
  }
  if (idle.empty()) return;
  const size_t machine = idle[random_.Below(idle.size())];
  Note("start", machine);
  cluster_.Start(machine);
}

void Nemesis::StopDrainedServers() {
  for (size_t machine = 0; machine < machine_count(); ++machine) {
    const Member* member = cluster_.MemberOn(machine);
    if (!is_running(machine) || must_run(machine) || member == nullptr || !member->is_draining ||
        cluster_.map().Uses(member->incarnation.member) || !cluster_.is_map_current()) {
      continue;
    }
    Note("stop and wipe, as it is drained", machine);
    cluster_.Kill(machine);
    cluster_.Wipe(machine);
  }
}

void Nemesis::LoseReplicas() {
  AwaitReplicas();
  // With luck, partitions are then on their way to or from the victim.
  if (random_.Below(2) == 0) Join();
  Train(Seconds(1));
  TrainUntil([&] { return cluster_.map().CountUnderReplicated() == 0; });
  const size_t victim = PickVictim();
  // If all servers die with it, their logs must be compared, and the victim's must not win.
  const bool kills_all = storage().has_log() && random_.Below(3) == 0;
  std::vector<size_t> down;
  for (size_t machine = 0; machine < machine_count(); ++machine) {
    if (!is_running(machine) || (machine != victim && !kills_all)) continue;
    Note("kill", machine);
    cluster_.Kill(machine);
    // The victim may stay away for good.
    if (machine != victim || must_run(machine) || random_.Below(4) != 0) down.push_back(machine);
  }
  const bool is_wiped = random_.Below(2) == 0;
  Note(is_wiped ? "wipe" : "cut the power", victim);
  is_wiped ? cluster_.Wipe(victim) : cluster_.CutPower(victim);
  random_.Shuffle<size_t>(down);
  for (const size_t machine : down) {
    Train(Seconds(7) / down.size());
    Note("start", machine);
    cluster_.Start(machine);
  }
  Heal();
  TrainUntil([&] { return cluster_.is_map_current(); });
}

// With a log, any number of servers may die at any time, in the midst of a write too.
void Nemesis::Crash() {
  std::vector<size_t> down;
  const auto runs = [&](const SteppedCluster::Machine& one) { return one.server != nullptr; };
  const size_t running = std::ranges::count_if(cluster_.machines, runs);
  const size_t count = random_.Below(4) == 0 ? running : std::min(running, 1 + random_.Below(2));
  while (down.size() < count) {
    const size_t victim = down.emplace_back(PickVictim());
    FakeWorld::Process& dying = process(victim);
    dying.files.DieAfter(random_.Below(30), [&dying] { dying.frozen = true; });
    Train(Seconds(0.25));
    Note("kill", victim);
    cluster_.Kill(victim);
    if (storage().effective_durability() == Durability::kFsync && random_.Below(2) == 0) {
      Note("cut the power", victim);
      cluster_.CutPower(victim);
    }
  }
  for (const size_t machine : down) {
    Train(Seconds(7) / down.size());
    Note("start", machine);
    cluster_.Start(machine);
  }
}

// The victim and a client hear no other server, though those still hear them.
void Nemesis::Isolate(size_t victim) {
  Note("cut off with a client", victim);
  const FakeWorld::Process& client = PickClient();
  for (size_t other = 0; other < machine_count(); ++other) {
    if (other == victim) continue;
    cluster_.world.Cut(process(other), process(victim));
    cluster_.world.Cut(process(other), client);
  }
  cluster_.etcd.Cut(&process(victim));
}

// The victim is deposed, but neither it nor a client learns that, and it still reaches its backups.
void Nemesis::CutOffFromCoordinator(size_t victim) {
  Note("cut off from the coordinator, with a client", victim);
  const FakeWorld::Process& leader = process(cluster_.leader());
  for (const FakeWorld::Process* cut_off : {&process(victim), &PickClient()}) {
    cluster_.etcd.Cut(cut_off);
    if (&leader == &process(victim)) continue;
    cluster_.world.Cut(*cut_off, leader);
    cluster_.world.Cut(leader, *cut_off);
  }
}

void Nemesis::InjectFault() {
  Train(Seconds(2));
  StopDrainedServers();
  const size_t victim = PickVictim();
  switch (static_cast<Fault>(random_.Below(static_cast<uint64_t>(Fault::kCount)))) {
    case Fault::kLoseReplicas:
      return LoseReplicas();
    case Fault::kCrash:
      return storage().has_log() ? Crash() : LoseReplicas();
    case Fault::kJoin:
      return Join();
    case Fault::kDrain:
      Note("drain", victim);
      return cluster_.Drain(victim);
    case Fault::kHandOver:
      Note("hand over");
      return cluster_.RotateTargets();
    case Fault::kPause:
      Note("pause", victim);
      process(victim).keeps_messages = random_.Below(2) == 0;
      process(victim).frozen = true;
      break;
    case Fault::kIsolate:
      Isolate(victim);
      break;
    case Fault::kCutOffFromCoordinator:
      CutOffFromCoordinator(victim);
      break;
    case Fault::kCutOneWay: {
      const size_t deaf = PickVictim();
      Note(absl::StrCat("cut from host", victim, " to"), deaf);
      cluster_.world.Cut(process(victim), process(deaf));
      break;
    }
    default:
      const bool cuts_all = random_.Below(2) == 0;
      cuts_all ? Note("etcd is away") : Note("cut off from etcd", victim);
      cluster_.etcd.Cut(cuts_all ? nullptr : &process(victim));
  }
  Train(Seconds(12));
  // Otherwise the next fault comes on top of this one.
  if (random_.Below(3) == 0) return;
  Note("heal");
  Heal();
}

}  // namespace parashard
