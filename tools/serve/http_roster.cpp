#include "tools/serve/http_roster.h"

#include "tools/serve/http_connection.h"

namespace graphrun::serve {
namespace {

/// With the default limit of 512, this stays well within the usual 1,024 descriptors of a process.
constexpr size_t kMostSpareConnections = 128;

}  // namespace

void Roster::add(const std::shared_ptr<Connection>& connection) {
  const std::lock_guard lock(mutex_);
  if (admitted_.size() < limit_) {
    admitted_.emplace(connection.get(), connection);
    return;
  }
  spare_.push_back(connection);
  if (spare_.size() <= kMostSpareConnections) return;
  spare_.front()->cut();
  spare_.pop_front();
}

void Roster::remove(const Connection& connection) {
  const std::lock_guard lock(mutex_);
  if (admitted_.erase(&connection) == 0) remove_spare(connection);
  if (is_empty()) emptied_.notify_all();
}

bool Roster::admit(Connection& connection) {
  const std::lock_guard lock(mutex_);
  if (admitted_.size() < limit_ && remove_spare(connection) > 0)
    admitted_.emplace(&connection, connection.shared_from_this());
  return admitted_.contains(&connection);
}

size_t Roster::drain(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  tell_all(&Connection::hurry);
  emptied_.wait_until(lock, deadline, [&] { return is_empty(); });
  const size_t overdue = admitted_.size() + spare_.size();
  tell_all(&Connection::cut);
  emptied_.wait(lock, [&] { return is_empty(); });
  return overdue;
}

size_t Roster::remove_spare(const Connection& connection) {
  return spare_.remove_if(
      [&](const std::shared_ptr<Connection>& spare) { return spare.get() == &connection; });
}

void Roster::tell_all(void (Connection::*message)()) {
  for (const auto& [address, connection] : admitted_) ((*connection).*message)();
  for (const std::shared_ptr<Connection>& connection : spare_) ((*connection).*message)();
}

}  // namespace graphrun::serve
