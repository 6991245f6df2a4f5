#include "daemon/reload/reload_settings.h"

#include "daemon/reload/sns.h"

namespace armada {

ReloadSettings ReadReloadSettings(const Setting& setting) {
  const Section fields = setting.Map({"interval", "snsTopicArn"});
  ReloadSettings reload{fields["interval"].Period(), fields["snsTopicArn"].Text()};
  if (reload.interval != Duration::zero() && reload.interval < std::chrono::seconds(1)) {
    fields["interval"].Refuse("this is too often; give 1s or more, or 0 for never");
  }
  if (reload.sns_topic.empty()) return reload;
  if (const StatusOr<std::string> origin = SnsOriginOf(reload.sns_topic); !origin.ok()) {
    fields["snsTopicArn"].Refuse(Message(origin.status()));
  }
  return reload;
}

}  // namespace armada
