//===- Health.cpp - Failures and time-outs --------------------------------===//

#include "Health.h"

#include <sstream>
#include <thread>

using namespace spmd_runtime;
using namespace std::chrono_literals;

void Health::fail(const std::string &message) {
  std::call_once(isFirst, [&] { failure = message; });
  isFailed = true;
}

void Health::throwIfFailed() const {
  if (isFailed)
    throw Failure(failure);
}

std::string Health::describeTimeout() const {
  std::ostringstream text;
  text << timeout.count() << " s";
  return text.str();
}

void Deadline::check(const std::string &awaited) {
  health.throwIfFailed();
  if (waited.read() > health.timeout)
    throw Failure(awaited + " has not answered in " + health.describeTimeout());
}

void Deadline::pause(const std::string &awaited) {
  check(awaited);
  if (waited.read() < kSpinTime)
    std::this_thread::yield();
  else
    std::this_thread::sleep_for(20us);
}
