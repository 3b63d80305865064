#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <unordered_map>

#include "graph/fork.h"
#include "graph/hash.h"

namespace graphrun {

/// A thread-safe cache that makes each value once. While one thread makes a value, only those that want the
/// same key wait. The `capacity` most recently used values are kept, and any other for as long as it is held.
template <class T>
class SharedCache {
 public:
  explicit SharedCache(size_t capacity) : capacity_(capacity) {}

  /// `make` returns a std::shared_ptr<T>. If it fails, nothing is cached.
  template <class Make>
  std::shared_ptr<T> get(Hash key, Make&& make) {
    const std::shared_ptr<Entry> entry = entry_for(key);
    const std::lock_guard lock(entry->making);
    if (!entry->value) {
      std::shared_ptr<T> made = make();
      const ForkBarrier barrier;
      entry->value = std::move(made);
    }
    return {entry, entry->value.get()};
  }

 private:
  struct Entry {
    WorkMutex making;
    std::shared_ptr<T> value;
    std::optional<typename std::list<std::shared_ptr<Entry>>::iterator> place;  // among the recent ones
  };

  std::shared_ptr<Entry> entry_for(Hash key) {
    std::shared_ptr<Entry> evicted;  // destroyed after the lock is released
    const ForkSafeLock lock(mutex_);
    std::shared_ptr<Entry> entry = entries_[key].lock();
    if (!entry) entries_[key] = entry = std::make_shared<Entry>();
    if (entry->place) recent_.erase(*entry->place);
    entry->place = recent_.insert(recent_.begin(), entry);
    if (recent_.size() > capacity_) {
      evicted = std::move(recent_.back());
      evicted->place.reset();
      recent_.pop_back();
    }
    if (entries_.size() > sweep_at_) {
      std::erase_if(entries_, [](const auto& pair) { return pair.second.expired(); });
      sweep_at_ = 2 * entries_.size();
    }
    return entry;
  }

  const size_t capacity_;
  std::mutex mutex_;
  std::unordered_map<Hash, std::weak_ptr<Entry>> entries_;
  std::list<std::shared_ptr<Entry>> recent_;
  size_t sweep_at_ = 64;
};

}  // namespace graphrun
