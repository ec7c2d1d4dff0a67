#include "worker/checkpointing/table_owner.h"

#include <algorithm>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "communicator/client/servers.h"

namespace parashard {

absl::StatusOr<TableOwner> TableOwner::Of(TableClient& client) {
  PS_ASSIGN_OR_RETURN(const Servers::Replies replies,
                      client.servers().ReadAll(TableRequest(proto::DescribeT{})));
  // A server that has lost its state does not know the owner.
  const auto holder =
      std::ranges::find_if(replies, [](const auto& reply) { return !reply.tables.empty(); });
  if (holder == replies.end()) return TableOwner();
  const std::vector<std::string> pieces = absl::StrSplit(holder->owner, absl::MaxSplits(' ', 2));
  uint64_t job_id = 0;
  if (pieces.size() < 3 || !absl::SimpleAtoi(pieces[0], &job_id)) return TableOwner();
  return TableOwner{job_id, pieces[1] == "saved", pieces[2]};
}

std::string TableOwner::ToString() const {
  return absl::StrCat(job_id, has_saved ? " saved " : " new ", location);
}

absl::Status TableOwner::Store(TableClient& client) const {
  return client.servers().ChangeAll(TableRequest(proto::SetOwnerT{.owner = ToString()})).status();
}

}  // namespace parashard
