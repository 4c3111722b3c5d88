//===- Progress.cpp - Tell the host that work goes on ---------------------===//

#include "Spmd/Utils/Progress.h"
#include "Spmd/Dialect/Spmd.h"

#include <chrono>
#include <mutex>

using namespace mlir;
using namespace mlir::spmd;

namespace {
/// An interface is how a context holds an object for one of its dialects.
struct ProgressListener : DialectInterface::Base<ProgressListener> {
  MLIR_DEFINE_EXPLICIT_INTERNAL_INLINE_TYPE_ID(ProgressListener)
  explicit ProgressListener(Dialect *dialect) : Base(dialect) {}

  ProgressCallback callback;
  std::mutex mutex;
};
} // namespace

void spmd::setProgressCallback(MLIRContext &context,
                               ProgressCallback callback) {
  auto *dialect = context.getOrLoadDialect<SpmdDialect>();
  if (!dialect->getRegisteredInterface<ProgressListener>())
    dialect->addInterfaces<ProgressListener>();
  dialect->getRegisteredInterface<ProgressListener>()->callback =
      std::move(callback);
}

void spmd::reportProgress(MLIRContext &context, const Twine &activity) {
  auto *dialect = context.getLoadedDialect<SpmdDialect>();
  auto *listener =
      dialect ? dialect->getRegisteredInterface<ProgressListener>() : nullptr;
  if (!listener || !listener->callback)
    return;
  std::lock_guard lock(listener->mutex);
  listener->callback(activity.str());
}

ProgressCallback spmd::whenSlow(std::function<void(StringRef, double)> show) {
  using Clock = std::chrono::steady_clock;
  constexpr double kPatience = 2, kPeriod = 0.2;
  return [show = std::move(show), start = Clock::now(), due = kPatience,
          isShown = false](StringRef activity) mutable {
    double seconds =
        std::chrono::duration<double>(Clock::now() - start).count();
    if (activity.empty() ? !isShown
        : isShown        ? seconds < due
                         : seconds < kPatience)
      return;
    isShown = !activity.empty();
    due = seconds + kPeriod;
    show(activity, seconds);
  };
}
