#include "tools/serve/http_connection.h"

#include <boost/asio/post.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/http/read.hpp>
#include <string_view>
#include <utility>
#include <vector>

#include "tools/serve/http_roster.h"
#include "tools/serve/protocol.h"

namespace graphrun::serve {
namespace {

namespace http = boost::beast::http;

constexpr double kDrainGraceSeconds = 0.5;  // for a request that is on its way when the stop signal comes
constexpr double kLingerSeconds = 2;
constexpr size_t kReadSize = 64 << 10;
constexpr uint32_t kMostHeaderBytes = 32 << 10;

/// JSON is read and written at about 100 MB a second, so this much holds a socket's thread for under a
/// millisecond.
constexpr size_t kLargeMessage = 64 << 10;

constexpr std::string_view kStatusLineStart = "HTTP/1.1 ";
constexpr std::string_view kContinue = "HTTP/1.1 100 Continue\r\n\r\n";

std::string text_of(boost::beast::string_view text) { return {text.data(), text.size()}; }

std::string header_of(const HttpResponse& response, bool keeps_alive) {
  size_t length = response.body.size();
  for (const Tensor& tensor : response.binary_tensors) length += tensor.byte_size();
  const auto code = static_cast<unsigned>(response.status);
  std::string header =
      format("{}{} {}\r\nContent-Type: {}\r\nContent-Length: {}\r\nConnection: {}\r\n", kStatusLineStart,
             code, text_of(http::obsolete_reason(http::int_to_status(code))), response.content_type, length,
             keeps_alive ? "keep-alive" : "close");
  if (response.status == Status::Unavailable) header += "Retry-After: 1\r\n";
  if (!response.binary_tensors.empty())
    header += format("{}: {}\r\n", kJsonLengthField, response.body.size());
  return header + "\r\n";
}

/// Asio's own condition would write 64 kB at a time.
size_t write_at_once(const error_code& error, size_t /*written*/) { return error ? 0 : size_t{1} << 30; }

}  // namespace

/// The one type of completion handler, so that each of Asio's and Beast's operations is compiled once.
struct Connection::Continuation {
  std::shared_ptr<Connection> connection;
  Step step;

  void operator()(error_code error, size_t /*bytes*/ = 0) const {
    if (!connection->is_closed_) ((*connection).*step)(error);
  }
};

Connection::Connection(Socket socket, const ConnectionHost& host)
    : host_(host),
      executor_(socket.get_executor()),
      socket_(std::move(socket)),
      timer_(executor_, Clock::time_point::max()),
      buffer_(2 * kReadSize) {
  buffer_.reserve(kReadSize);
}

Connection::Continuation Connection::then(Step step) { return {shared_from_this(), step}; }

void Connection::on_own_thread(std::function<void()> task) {
  asio::post(executor_, [alive = shared_from_this(), task = std::move(task)] { task(); });
}

void Connection::start() {
  on_own_thread([this] { await_request(); });
}

void Connection::hurry() {
  on_own_thread([this] {
    if (phase_ == Phase::Idle && !is_closed_) allow(kDrainGraceSeconds);
  });
}

void Connection::cut() {
  on_own_thread([this] { close(); });
}

void Connection::answer(size_t bytes, std::function<HttpResponse()> encode) {
  if (bytes < kLargeMessage) return on_own_thread([this, encode = std::move(encode)] { send(encode()); });
  asio::post(host_.codecs, [alive = shared_from_this(), this, encode = std::move(encode)] {
    on_own_thread([this, response = encode()]() mutable { send(std::move(response)); });
  });
}

// Receiving

void Connection::await_request() {
  if (is_closed_) return;
  phase_ = Phase::Idle;
  wants_body_ = true;
  allow(host_.health.is_stopping ? kDrainGraceSeconds : host_.settings.keep_alive_seconds);
  parser_.emplace();
  parser_->header_limit(kMostHeaderBytes);
  parser_->body_limit(host_.settings.max_body);
  http::async_read_header(socket_, buffer_, *parser_, then(&Connection::read_body));
}

void Connection::read_body(error_code error) {
  if (error) return refuse_message(error);
  phase_ = Phase::Receiving;
  allow(host_.settings.message_seconds);
  const auto& header = parser_->get();
  wants_body_ = header.method() != http::verb::head;
  const bool is_admitted = host_.roster.admit(*this);
  keeps_alive_ = is_admitted && header.keep_alive();
  const bool only_asks = parser_->is_done() && (header.method() == http::verb::get || !wants_body_);
  if (!is_admitted && !only_asks) {
    return send_last({Status::Unavailable, format("the server is at its limit of {} connections",
                                                  host_.settings.max_connections)});
  }
  if (const auto encoding = header[http::field::content_encoding];
      !encoding.empty() && !boost::beast::iequals(encoding, "identity")) {
    return send_last(
        {Status::UnsupportedMediaType,
         format("the body must not be compressed, but its encoding is {}", quote(text_of(encoding)))});
  }
  if (parser_->is_done()) return handle_request({});
  // The socket does not block, so this fails for a client that has stopped reading its answers.
  if (boost::beast::iequals(header[http::field::expect], "100-continue") &&
      socket_.send(asio::buffer(kContinue), 0, error) != kContinue.size()) {
    return close();
  }
  http::async_read(socket_, buffer_, *parser_, then(&Connection::handle_request));
}

void Connection::handle_request(error_code error) {
  if (error) return refuse_message(error);
  phase_ = Phase::Handling;
  auto& message = parser_->get();
  HttpRequest request{text_of(message.method_string()), text_of(message.target()), std::move(message.body())};
  if (message.count(kJsonLengthField) > 0) request.json_length = text_of(message[kJsonLengthField]);
  if (request.body.size() < kLargeMessage) {
    host_.handler(request, shared_from_this());
    return watch_client();
  }
  // Until its body is freed, the connection counts against the limit even if its client has left.
  asio::post(host_.codecs, [self = shared_from_this(), request = std::move(request)] {
    self->host_.handler(request, self);
    self->on_own_thread([connection = self.get()] { connection->watch_client(); });
  });
}

void Connection::refuse_message(error_code error) {
  if (is_overdue_) return send_last({Status::RequestTimeout, "the request came too slowly"});
  if (error == http::error::end_of_stream || error == asio::error::connection_reset) return close();
  if (error == http::error::header_limit)
    return send_last({Status::HeaderTooLarge, "the header is too long"});
  if (error == http::error::body_limit) {
    return send_last(
        {Status::ContentTooLarge, format("the body is over the limit of {} bytes", host_.settings.max_body)});
  }
  send_last({Status::BadRequest, "not valid HTTP/1.1: " + error.message()});
}

// While a request is being handled

void Connection::watch_client() {
  if (phase_ == Phase::Handling) socket_.async_wait(Socket::wait_read, then(&Connection::probe_client));
}

/// A client that has ended its input may have left, or may still want its answer. Only sending tells the two
/// apart, so this sends what every answer starts with: one that has left then resets the connection.
void Connection::probe_client(error_code error) {
  if (error || phase_ != Phase::Handling) return;
  if (bytes_sent_early_ == 0) bytes_sent_early_ = socket_.send(asio::buffer(kStatusLineStart), 0, error);
  socket_.async_wait(Socket::wait_error, then(&Connection::notice_reset));
}

void Connection::notice_reset(error_code error) {
  if (!error && phase_ == Phase::Handling) close();
}

// Sending

void Connection::send_last(const Refusal& refusal) {
  keeps_alive_ = false;
  send(encode_refusal(refusal));
}

void Connection::send(HttpResponse response) {
  if (is_closed_) return;
  phase_ = Phase::Sending;
  allow(host_.settings.message_seconds);
  socket_.cancel();  // ends the watch
  parser_.reset();
  keeps_alive_ = keeps_alive_ && !host_.health.is_stopping;
  response_ = std::move(response);
  header_ = header_of(response_, keeps_alive_);
  std::vector<asio::const_buffer> parts = {asio::buffer(header_) + std::exchange(bytes_sent_early_, 0)};
  if (wants_body_) {
    parts.emplace_back(asio::buffer(response_.body));
    for (const Tensor& tensor : response_.binary_tensors)
      parts.emplace_back(tensor.data(), tensor.byte_size());
  }
  asio::async_write(socket_, parts, write_at_once, then(&Connection::end_exchange));
}

void Connection::end_exchange(error_code error) {
  std::exchange(response_, {});  // unlike assigning, this frees the body's memory
  if (error) return close();
  if (keeps_alive_) return await_request();
  phase_ = Phase::Lingering;
  allow(kLingerSeconds);
  socket_.shutdown(Socket::shutdown_send, error);
  discard_input(error);
}

/// Closing with input unread resets the connection, and the client might lose the answer that it was sent.
void Connection::discard_input(error_code error) {
  if (error) return close();
  buffer_.clear();
  socket_.async_read_some(buffer_.prepare(kReadSize), then(&Connection::discard_input));
}

// Time limits

void Connection::allow(double seconds) {
  deadline_ = seconds_from_now(seconds);
  watch_deadline();
}

/// Most deadlines are moved before they come, so the timer is set only if it would otherwise be late.
void Connection::watch_deadline() {
  if (deadline_ >= timer_.expiry()) return;
  timer_.expires_at(deadline_);
  timer_.async_wait(then(&Connection::check_deadline));
}

void Connection::check_deadline(error_code error) {
  if (error) return;
  timer_.expires_at(Clock::time_point::max());
  if (phase_ == Phase::Handling) return;  // a run has a limit of its own
  if (Clock::now() < deadline_) return watch_deadline();
  if (phase_ == Phase::Idle && parser_->got_some()) {
    phase_ = Phase::Receiving;
    return allow(host_.settings.message_seconds);
  }
  if (phase_ != Phase::Receiving || is_overdue_) return close();
  is_overdue_ = true;
  allow(kLingerSeconds);
  socket_.shutdown(Socket::shutdown_receive, error);  // which fails the read in progress
}

void Connection::close() {
  if (is_closed_.exchange(true)) return;
  error_code ignored;
  socket_.close(ignored);
  timer_.cancel();
  host_.roster.remove(*this);
}

}  // namespace graphrun::serve
