#include "tools/cli/commands/click_logs.h"

#include <array>
#include <cmath>
#include <numeric>
#include <vector>

#include "absl/strings/str_format.h"
#include "common/random.h"

namespace parashard {
namespace {

// A user, an item or a site.
struct Entity {
  double appeal;
  std::array<double, 3> tastes;
};

std::vector<Entity> MakeEntities(size_t count, Random& random) {
  std::vector<Entity> entities(count);
  for (Entity& entity : entities) {
    entity.appeal = 0.4 * random.Normal();
    for (double& taste : entity.tastes) taste = random.Normal();
  }
  return entities;
}

// A few are very popular, and most are rare.
size_t PickSkewed(const std::vector<Entity>& entities, Random& random) {
  return static_cast<size_t>(std::pow(random.Uniform(), 3) * entities.size());
}

}  // namespace

std::string GenerateClickLog(size_t rows, uint64_t seed) {
  Random world(0);
  const std::vector<Entity> users = MakeEntities(3000, world);
  const std::vector<Entity> items = MakeEntities(1000, world);
  const std::vector<Entity> sites = MakeEntities(30, world);

  Random random(Mix(seed));
  std::string log = "click,user,item,site,hour,price,history\n";
  for (size_t row = 0; row < rows; ++row) {
    const size_t user = PickSkewed(users, random);
    const size_t item = PickSkewed(items, random);
    const size_t site = PickSkewed(sites, random);
    const uint64_t hour = random.Below(24);
    const double log_price = random.Normal();
    const auto& tastes = users[user].tastes;
    const double fit =
        std::inner_product(tastes.begin(), tastes.end(), items[item].tastes.begin(), 0.0);
    const double logit = -1.5 + fit + users[user].appeal + items[item].appeal + sites[site].appeal +
                         (hour >= 18 ? 0.4 : 0) - 0.4 * log_price;
    const bool click = random.Uniform() < 1 / (1 + std::exp(-logit));
    absl::StrAppendFormat(&log, "%d,u%d,i%d,s%d,%d,%.2f,", click, user, item, site, hour,
                          20 * std::exp(log_price));
    for (uint64_t left = random.Below(4); left > 0; --left) {
      absl::StrAppendFormat(&log, "s%d%s", PickSkewed(sites, random), left > 1 ? "|" : "");
    }
    log += '\n';
  }
  return log;
}

}  // namespace parashard
