#include "coordinator/placement/placement_client.h"

#include <utility>

namespace parashard {

PlacementClient::PlacementClient(const Runtime& runtime, std::shared_ptr<Election> election,
                                 Events events)
    : election_(std::move(election)),
      events_(std::move(events)),
      deadline_(runtime.timeouts.failover / 5),
      channel_(runtime, absl::StrCat("the coordinator (", election_->url(), ")"), {},
               {.on_failure = events_.on_failure, .on_loss = OnLoss::kKeepTrying, .locate = [this] {
                  return election_->leader();
                }}) {}

void PlacementClient::Watch(bool creates_cluster) {
  Call(proto::WatchMapT{.known_version = map_->version,
                        .creates_cluster = creates_cluster,
                        .known_cluster = map_->cluster},
       [this, creates_cluster](const absl::StatusOr<Message>& reply) {
         if (absl::IsDeadlineExceeded(reply.status())) return Watch(creates_cluster);
         if (absl::IsCancelled(reply.status())) return;
         absl::StatusOr<ClusterMap> map =
             reply.ok() ? ClusterMap::Decode(reply->header, map_.get()) : reply.status();
         if (!map.ok()) return events_.on_failure(channel_.Named(map.status()));
         if (map->version > map_->version) {
           map_ = std::make_shared<const ClusterMap>(*std::move(map));
           events_.on_map(map_);
         }
         Watch(creates_cluster);
       });
}

std::string PlacementClient::DescribeAbsence() {
  if (const std::string outage = election_->outage(); !outage.empty()) return outage;
  return channel_.silence() > 3 * deadline_ ? channel_.peer() + " does not answer" : "";
}

}  // namespace parashard
