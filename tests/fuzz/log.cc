// Starts a server on a folder, whose files are the steps, and then puts its state to use.

#include "absl/log/absl_check.h"
#include "tests/fuzz/conversations.h"
#include "tests/fuzz/folder_script.h"
#include "tests/fuzz/lone_server.h"
#include "tests/fuzz/target.h"

namespace parashard {

// What servers leave behind in mid-conversation, with and without snapshots.
std::vector<Script> Seeds() {
  std::vector<Script> conversations = TableConversations();
  conversations.push_back(JobConversation());
  std::vector<Script> seeds;
  for (const Script& conversation : conversations) {
    for (const size_t left_out : {0, 3}) {
      for (const int tight : {0, int{LoneServer::kTight}}) {
        LoneServer server(LoneServer::kHasLog | tight);
        ABSL_CHECK_OK(server.Start());
        server.Play({conversation.begin(), conversation.end() - left_out}).IgnoreError();
        seeds.push_back(ScriptOfFolder(server.files(), LoneServer::kFolder, /*repairs=*/true));
        if (left_out > 0) continue;
        seeds.push_back(ScriptOfFolder(server.files(), LoneServer::kFolder, /*repairs=*/false));
      }
    }
  }
  return seeds;
}

absl::Status Play(const Script& script) {
  LoneServer server(LoneServer::kHasLog);
  WriteFolder(script, server.files(), LoneServer::kFolder);
  if (absl::Status started = server.Start(); !started.ok()) {
    ABSL_CHECK(started.message().find(LoneServer::kFolder) != std::string::npos)
        << "an error names no place: " << started;
    return started;
  }
  static const Script kVisit = VisitorsConversation();
  server.Play(kVisit).IgnoreError();
  return absl::OkStatus();
}

}  // namespace parashard
