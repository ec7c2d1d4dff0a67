#include "coordinator/placement/member_channels.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "common/random.h"

namespace parashard {

MemberChannels::MemberChannels(const Runtime& runtime,
                               std::function<void(const absl::Status&)> on_failure)
    : runtime_(runtime), on_failure_(std::move(on_failure)), client_(UniqueId()) {}

std::shared_ptr<Channel> MemberChannels::To(const Endpoint& endpoint) {
  constexpr int kCallBits = 40;
  const std::lock_guard lock(mutex_);
  std::shared_ptr<Channel>& channel = channels_[{endpoint.host, endpoint.port}];
  if (channel == nullptr) {
    channel =
        std::make_shared<Channel>(runtime_, "server", endpoint,
                                  ChannelOptions{.on_failure = on_failure_,
                                                 .uses_link = true,
                                                 .on_loss = OnLoss::kKeepTrying,
                                                 .client = client_,
                                                 .first_call = ++channels_made_ << kCallBits});
  }
  return channel;
}

void MemberChannels::KeepOnly(const ClusterMap& map) {
  const std::lock_guard lock(mutex_);
  std::erase_if(channels_, [&](const auto& entry) {
    if (map.FindAt({entry.first.first, entry.first.second}) != nullptr) return false;
    unused_.push_back(entry.second);
    return true;
  });
}

void MemberChannels::KeepAll(const ClusterMap& map) {
  KeepOnly(map);
  for (const Member& member : map.members | std::views::values) {
    if (!member.is_down) To(member.endpoint)->Connect();
  }
}

void MemberChannels::CloseAll() {
  KeepOnly(ClusterMap());
  CloseUnused();
}

void MemberChannels::CloseUnused() {
  std::vector<std::shared_ptr<Channel>>
      closed;  // They wait for their callbacks, with no lock held.
  const std::lock_guard lock(mutex_);
  for (std::shared_ptr<Channel>& channel : unused_) {
    if (channel.use_count() == 1) closed.push_back(std::move(channel));
  }
  std::erase(unused_, nullptr);
}

}  // namespace parashard
