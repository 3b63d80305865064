// HTTP/1.1 on one socket, over Boost's Asio and Beast.
#pragma once

#include <atomic>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>
#include <memory>
#include <optional>
#include <string>

#include "tools/serve/health.h"
#include "tools/serve/http_message.h"
#include "tools/serve/request.h"
#include "tools/serve/settings.h"

namespace graphrun::serve {

namespace asio = boost::asio;
using boost::system::error_code;
using Socket = asio::basic_stream_socket<asio::ip::tcp, asio::io_context::executor_type>;

class Roster;

/// What connections share.
struct ConnectionHost {
  const HttpSettings& settings;
  const Health& health;
  Roster& roster;
  asio::thread_pool& codecs;  // for large messages, which would hold up the other sockets of a thread
  HttpHandler handler;
};

/// Answers one request at a time, until the client leaves or falls silent. All that is private runs on the
/// one thread of the socket's io_context.
class Connection final : public HttpClient, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Socket socket, const ConnectionHost& host);

  void start();

  /// Once the server is stopping, this closes an idle connection soon.
  void hurry();
  void cut();

  bool has_left() const override { return is_closed_; }
  void answer(size_t bytes, std::function<HttpResponse()> encode) override;

 private:
  enum class Phase { Idle, Receiving, Handling, Sending, Lingering };
  using Step = void (Connection::*)(error_code);
  struct Continuation;

  Continuation then(Step step);
  void on_own_thread(std::function<void()> task);

  void await_request();
  void read_body(error_code error);
  void handle_request(error_code error);
  void refuse_message(error_code error);

  void watch_client();
  void probe_client(error_code error);
  void notice_reset(error_code error);

  void send_last(const Refusal& refusal);
  void send(HttpResponse response);
  void end_exchange(error_code error);
  void discard_input(error_code error);

  void allow(double seconds);
  void watch_deadline();
  void check_deadline(error_code error);
  void close();

  const ConnectionHost& host_;
  const asio::io_context::executor_type executor_;
  Socket socket_;
  asio::steady_timer timer_;
  Clock::time_point deadline_;
  Phase phase_ = Phase::Idle;
  bool is_overdue_ = false;
  std::atomic<bool> is_closed_ = false;

  boost::beast::flat_buffer buffer_;
  std::optional<boost::beast::http::request_parser<boost::beast::http::string_body>> parser_;

  // The exchange in progress.
  bool keeps_alive_ = false;
  bool wants_body_ = true;
  size_t bytes_sent_early_ = 0;
  std::string header_;
  HttpResponse response_;
};

}  // namespace graphrun::serve
