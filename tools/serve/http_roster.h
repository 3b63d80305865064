#pragma once

#include <condition_variable>
#include <cstddef>
#include <list>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "tools/serve/request.h"

namespace graphrun::serve {

class Connection;

/// The open connections. Those beyond the limit are spare: each may make one request without a body, so that
/// health checks and metrics are answered however busy the server is. Any thread may call it.
class Roster {
 public:
  explicit Roster(size_t limit) : limit_(limit) {}

  /// Cuts the oldest spare connection if there are too many.
  void add(const std::shared_ptr<Connection>& connection);
  void remove(const Connection& connection);

  /// Whether the connection is within the limit, as a spare one comes to be if there is room by now.
  bool admit(Connection& connection);

  /// Returns once all have closed, with the number that were still open at the deadline and were cut.
  size_t drain(Clock::time_point deadline);

 private:
  bool is_empty() const { return admitted_.empty() && spare_.empty(); }
  size_t remove_spare(const Connection& connection);
  void tell_all(void (Connection::*message)());

  const size_t limit_;
  std::mutex mutex_;
  std::condition_variable emptied_;
  std::unordered_map<const Connection*, std::shared_ptr<Connection>> admitted_;
  std::list<std::shared_ptr<Connection>> spare_;  // the oldest first
};

}  // namespace graphrun::serve
