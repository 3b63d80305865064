#include "tools/serve/http_server.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <memory>
#include <system_error>
#include <thread>
#include <utility>

#include "tools/serve/http_connection.h"

namespace graphrun::serve {
namespace {

// Saying why a connection is refused takes a thread too. Past this many, it is only closed.
constexpr size_t kMostTurnedAway = 64;

Descriptor listen_on(const std::string& host, int port) {
  const std::string failure = "cannot listen on " + in_quotes(host) + ", port " + std::to_string(port) + ": ";
  const addrinfo wanted = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* address = nullptr;
  if (const int status = ::getaddrinfo(host.c_str(), std::to_string(port).c_str(), &wanted, &address)) {
    fail_to_start(failure + ::gai_strerror(status));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(address, ::freeaddrinfo);

  Descriptor listener(::socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  const int yes = 1;
  if (!listener.is_open() || ::setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) != 0 ||
      ::setsockopt(listener.get(), IPPROTO_TCP, TCP_NODELAY, &yes, sizeof yes) !=
          0 ||  // connections inherit it
      ::bind(listener.get(), address->ai_addr, address->ai_addrlen) != 0 ||
      ::listen(listener.get(), SOMAXCONN) != 0) {
    fail_to_start(failure + std::generic_category().message(errno));
  }
  return listener;
}

void forget_ended(std::list<std::future<void>>& connections) {
  connections.remove_if([](const std::future<void>& connection) {
    return connection.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
}

}  // namespace

HttpServer::HttpServer(HttpSettings settings, const StopSignal& stop, HttpHandler handler)
    : settings_(std::move(settings)),
      stop_(stop),
      handler_(std::move(handler)),
      listener_(listen_on(settings_.host, settings_.port)) {}

std::string HttpServer::url() const {
  sockaddr_storage storage = {};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  ::getsockname(listener_.get(), address, &size);
  ::getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return "http://" + (storage.ss_family == AF_INET6 ? "[" + std::string(host) + "]" : host) + ":" + port;
}

void HttpServer::run() {
  while (!stop_.is_raised()) {
    pollfd events[] = {{listener_.get(), POLLIN}, {stop_.descriptor(), POLLIN}};
    ::poll(events, std::size(events), -1);
    // With no descriptor to spare, the listener stays readable.
    if (!accept_connection() && errno != EAGAIN) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  // To their clients, the connections in the backlog are accepted already.
  for (int taken = 0; taken < SOMAXCONN && accept_connection();) ++taken;
  listener_ = Descriptor();
  served_.clear();
  turned_away_.clear();
}

bool HttpServer::accept_connection() {
  Descriptor socket(::accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!socket.is_open()) return false;
  forget_ended(served_);
  forget_ended(turned_away_);
  try {
    if (std::ssize(served_) < settings_.max_connections) {
      served_.push_back(std::async(std::launch::async, serve_connection, std::move(socket),
                                   settings_.max_body, std::cref(stop_), std::cref(handler_)));
    } else if (turned_away_.size() < kMostTurnedAway) {
      const Refusal refusal(
          Status::Unavailable,
          "the server is at its limit of " + std::to_string(settings_.max_connections) + " connections");
      turned_away_.push_back(std::async(std::launch::async, refuse_connection, std::move(socket), refusal));
    }
  } catch (const std::system_error&) {
    // There is no thread to be had. This connection is closed, and the others go on.
  }
  return true;
}

}  // namespace graphrun::serve
