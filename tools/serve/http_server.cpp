#include "tools/serve/http_server.h"

#include <fcntl.h>

#include <algorithm>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/signal_set.hpp>
#include <csignal>
#include <new>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include "graph/error.h"
#include "tools/serve/http_connection.h"
#include "tools/serve/http_roster.h"

namespace graphrun::serve {
namespace {

using asio::ip::tcp;

/// Of each kind: for sockets, and for large messages.
size_t server_thread_count() {
  constexpr unsigned kMost = 8;
  return std::clamp(std::thread::hardware_concurrency() / 2, 2U, kMost);
}

/// A thread with the sockets that it alone serves, so that a connection needs no lock.
class SocketThread {
 public:
  ~SocketThread() { stop(); }

  asio::io_context& context() { return context_; }

  void stop() {
    context_.stop();
    if (thread_.joinable()) thread_.join();
  }

 private:
  void run() {
    const auto even_without_work = asio::make_work_guard(context_);
    while (!context_.stopped()) {
      try {
        context_.run();
      } catch (const std::bad_alloc&) {
        // One connection has lost its next step, and is closed at its deadline.
      }
    }
  }

  asio::io_context context_{1};
  std::thread thread_{[this] { run(); }};
};

}  // namespace

class HttpServer::Implementation {
 public:
  Implementation(const HttpSettings& settings, Health& health)
      : health_(health), roster_(settings.max_connections), host_{settings, health, roster_, codecs_} {}

  std::string listen() {
    const HttpSettings& settings = host_.settings;
    try {
      const tcp::endpoint endpoint =
          *tcp::resolver(context_).resolve(settings.host, std::to_string(settings.port)).begin();
      acceptor_ = tcp::acceptor(context_, endpoint);
    } catch (const boost::system::system_error& error) {
      fail_argument("cannot listen on {}, port {}: {}", quote(settings.host), settings.port,
                    error.code().message());
    }
    acceptor_.non_blocking(true);
    signals_.add(SIGTERM);
    signals_.add(SIGINT);
    std::ostringstream url;
    url << "http://" << acceptor_.local_endpoint();
    return url.str();
  }

  size_t run(HttpHandler handler) {
    host_.handler = std::move(handler);
    signals_.async_wait([this](error_code, int) { stop(); });
    await_connections();
    context_.run();

    signals_.remove(SIGINT);
    accept_waiting();  // to their clients, the connections in the backlog are accepted already
    acceptor_.close();
    const size_t overdue = roster_.drain(seconds_from_now(host_.settings.drain_seconds));
    codecs_.stop();
    codecs_.join();
    for (SocketThread& thread : threads_) thread.stop();
    return overdue;
  }

  void stop() {
    health_.is_stopping = true;
    context_.stop();
  }

 private:
  void await_connections() {
    acceptor_.async_wait(tcp::acceptor::wait_read, [this](error_code) {
      // With no descriptor to spare, the acceptor stays readable.
      if (accept_waiting() != asio::error::would_block)
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
      await_connections();
    });
  }

  /// Returns why it stopped.
  error_code accept_waiting() {
    error_code error;
    for (int taken = 0; taken < tcp::acceptor::max_listen_connections; ++taken) {
      Socket socket(threads_[accepted_ % threads_.size()].context());
      acceptor_.accept(socket, error);
      if (error) break;
      ++accepted_;
      socket.set_option(tcp::no_delay(true), error);
      socket.non_blocking(true, error);
      ::fcntl(socket.native_handle(), F_SETFD, FD_CLOEXEC);
      const auto connection = std::make_shared<Connection>(std::move(socket), host_);
      roster_.add(connection);
      connection->start();
    }
    return error;
  }

  Health& health_;

  // First, since the others may hold connections, which must not outlive their thread's context.
  std::vector<SocketThread> threads_{server_thread_count()};
  asio::thread_pool codecs_{server_thread_count()};
  Roster roster_;
  ConnectionHost host_;

  // Those of the thread that calls run().
  asio::io_context context_{1};
  tcp::acceptor acceptor_{context_};
  asio::signal_set signals_{context_};
  size_t accepted_ = 0;
};

HttpServer::HttpServer(const HttpSettings& settings, Health& health)
    : implementation_(std::make_unique<Implementation>(settings, health)) {}
HttpServer::~HttpServer() = default;

std::string HttpServer::listen() { return implementation_->listen(); }
size_t HttpServer::run(HttpHandler handler) { return implementation_->run(std::move(handler)); }
void HttpServer::stop() { implementation_->stop(); }

}  // namespace graphrun::serve
