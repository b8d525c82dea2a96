#include "capture/programs/urgency.h"

#include <sys/resource.h>
#include <sys/syscall.h>

#include "base/sandbox.h"
#include "base/units.h"
#include "capture/session/machine.h"

namespace weft {
namespace {

constexpr int kUrgentNiceness = -10;  // nine times the weight
constexpr std::int64_t kStaysUrgent = kSecond;

}  // namespace

void Urgency::update(bool is_behind) {
  const std::int64_t now = monotonic_ns();
  if (!is_behind) {
    if (raised_until_ && now > *raised_until_) relax();
    return;
  }
  if (!is_allowed_) is_allowed_ = may_call(SYS_setpriority);
  // On Linux these concern one thread.
  if (raised_until_ || (*is_allowed_ && ::getpriority(PRIO_PROCESS, 0) == 0 &&
                        ::setpriority(PRIO_PROCESS, 0, kUrgentNiceness) == 0)) {
    raised_until_ = now + kStaysUrgent;
  }
}

void Urgency::relax() {
  if (raised_until_) ::setpriority(PRIO_PROCESS, 0, 0);
  raised_until_.reset();
}

}  // namespace weft
