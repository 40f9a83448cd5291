#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>

#include "engine/cases/reference.h"

namespace opgate {

// The latest references, so that calls with the same data share one. Most probes of a case differ
// only in their layout or their procedure.
class ReferenceCache {
 public:
  // Threads may call this at once. Only the first that asks for a call's reference computes it.
  std::shared_ptr<const Reference> get(const Call& call, const std::function<Reference()>& compute);

 private:
  struct Entry {
    Call call;
    std::shared_ptr<const Reference> reference;
  };

  std::mutex mutex_;
  std::list<Entry> entries_;  // the latest first
};

}  // namespace opgate
