#include "tools/serve/http_connection.h"

#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <boost/beast/core/buffers_range.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>
#include <cerrno>
#include <chrono>
#include <utility>

#include "tools/serve/protocol.h"

namespace graphrun::serve {
namespace {

namespace http = boost::beast::http;
using boost::beast::error_code;
using std::chrono::milliseconds;

constexpr milliseconds kMessageTime{60'000};  // to receive or to send a whole message
constexpr milliseconds kIdleTime{120'000};    // above that of common proxies, so that they are first to close
constexpr milliseconds kDrainGrace{500};      // for a request that is on its way when the stop signal comes
constexpr milliseconds kLingerTime{2000};
constexpr size_t kReadSize = 64 << 10;
constexpr uint32_t kMostHeaderBytes = 32 << 10;

/// A socket as Beast's SyncReadStream and SyncWriteStream. Reading and writing fail once its time is up.
class TimedSocket {
 public:
  explicit TimedSocket(Descriptor socket) : socket_(std::move(socket)) {}

  void allow(milliseconds time) { deadline_ = std::chrono::steady_clock::now() + time; }

  /// False if the time ran out, or if the descriptor `interruption` became readable first.
  bool wait_for(short event, int interruption = -1) const {
    pollfd events[] = {{socket_.get(), event}, {interruption, POLLIN}};
    while (true) {
      const milliseconds left = std::chrono::ceil<milliseconds>(deadline_ - std::chrono::steady_clock::now());
      if (left.count() <= 0) return false;
      if (::poll(events, std::size(events), static_cast<int>(left.count())) > 0)
        return events[0].revents != 0;
    }
  }

  template <class Buffers>
  size_t read_some(const Buffers& buffers, error_code& error) {
    const size_t count = transfer(buffers, POLLIN, error);
    if (count == 0 && !error) error = boost::asio::error::eof;
    return count;
  }

  template <class Buffers>
  size_t write_some(const Buffers& buffers, error_code& error) {
    return transfer(buffers, POLLOUT, error);
  }

  // Beast's concepts ask for the throwing forms, which nothing calls.
  template <class Buffers>
  size_t read_some(const Buffers& buffers);
  template <class Buffers>
  size_t write_some(const Buffers& buffers);

  /// Closing with input unread resets the connection, and the client might lose the answer that it was sent.
  void discard_input() {
    ::shutdown(socket_.get(), SHUT_WR);
    allow(kLingerTime);
    std::array<char, kReadSize> ignored;
    for (error_code error; !error && wait_for(POLLIN);) read_some(boost::asio::buffer(ignored), error);
  }

 private:
  template <class Buffers>
  size_t transfer(const Buffers& buffers, short direction, error_code& error) {
    std::array<iovec, 16> parts;
    msghdr message = {.msg_iov = parts.data()};
    for (const boost::asio::const_buffer buffer : boost::beast::buffers_range_ref(buffers)) {
      if (message.msg_iovlen == parts.size()) break;
      parts[message.msg_iovlen++] = {const_cast<void*>(buffer.data()), buffer.size()};
    }
    do {
      const ssize_t count = direction == POLLIN ? ::recvmsg(socket_.get(), &message, 0)
                                                : ::sendmsg(socket_.get(), &message, MSG_NOSIGNAL);
      error.assign(count < 0 ? errno : 0, boost::system::system_category());
      if (count >= 0 || errno != EAGAIN) return count > 0 ? count : 0;
    } while (wait_for(direction));
    error = boost::asio::error::timed_out;
    return 0;
  }

  const Descriptor socket_;
  std::chrono::steady_clock::time_point deadline_;
};

using ReceivedMessage = http::request<http::string_body>;

std::string_view view_of(boost::beast::string_view text) { return {text.data(), text.size()}; }

/// Returns whether all of it was sent.
bool send_response(TimedSocket& socket, HttpResponse response, bool keep_alive, bool with_body = true) {
  http::response<http::string_body> message;
  message.result(static_cast<unsigned>(response.status));
  message.set(http::field::content_type, response.content_type);
  message.set(http::field::connection, keep_alive ? "keep-alive" : "close");
  if (response.status == Status::Unavailable) message.set(http::field::retry_after, "1");
  if (response.json_length) message.set(kJsonLengthField, std::to_string(*response.json_length));
  message.content_length(response.body.size());
  if (with_body) message.body() = std::move(response.body);
  error_code error;
  socket.allow(kMessageTime);
  http::write(socket, message, error);
  return !error;
}

void send_last_refusal(TimedSocket& socket, const Refusal& refusal) {
  if (send_response(socket, encode_refusal(refusal), false)) socket.discard_input();
}

bool await_request(TimedSocket& socket, const StopSignal& stop) {
  socket.allow(kIdleTime);
  if (socket.wait_for(POLLIN, stop.descriptor())) return true;
  socket.allow(kDrainGrace);
  return socket.wait_for(POLLIN);
}

/// Nothing if the client has left. Throws a Refusal if the connection cannot go on.
std::optional<ReceivedMessage> receive_request(TimedSocket& socket, boost::beast::flat_buffer& buffer,
                                               int64_t max_body) {
  http::request_parser<http::string_body> parser;
  parser.header_limit(kMostHeaderBytes);
  parser.body_limit(max_body);
  error_code error;
  socket.allow(kMessageTime);
  http::read_header(socket, buffer, parser, error);
  if (!error && boost::beast::iequals(parser.get()[http::field::expect], "100-continue")) {
    http::write(socket, http::response<http::string_body>(http::status::continue_, 11), error);
  }
  if (!error) http::read(socket, buffer, parser, error);

  if (error == http::error::body_limit) {
    throw Refusal(Status::ContentTooLarge,
                  "the body is over the limit of " + std::to_string(max_body) + " bytes");
  }
  if (error == http::error::header_limit) throw Refusal(Status::HeaderTooLarge, "the header is too long");
  if (error == boost::asio::error::timed_out)
    throw Refusal(Status::RequestTimeout, "the request came too slowly");
  if (error == http::error::end_of_stream || error == boost::asio::error::connection_reset)
    return std::nullopt;
  if (error) refuse("not valid HTTP/1.1: " + error.message());

  const auto encoding = parser.get()[http::field::content_encoding];
  if (!encoding.empty() && !boost::beast::iequals(encoding, "identity")) {
    throw Refusal(Status::UnsupportedMediaType,
                  "the body must not be compressed, but its encoding is " + in_quotes(view_of(encoding)));
  }
  return parser.release();
}

HttpRequest request_in(const ReceivedMessage& message) {
  HttpRequest request{view_of(message.method_string()), view_of(message.target()), message.body()};
  if (message.count(kJsonLengthField) > 0) request.json_length = view_of(message[kJsonLengthField]);
  return request;
}

}  // namespace

void serve_connection(Descriptor descriptor, int64_t max_body, const StopSignal& stop,
                      const HttpHandler& handler) {
  TimedSocket socket(std::move(descriptor));
  boost::beast::flat_buffer buffer(2 * kReadSize);  // the most that it may hold
  buffer.reserve(kReadSize);
  try {
    while (buffer.size() > 0 || await_request(socket, stop)) {
      const std::optional<ReceivedMessage> message = receive_request(socket, buffer, max_body);
      if (!message) return;
      HttpResponse response = handler(request_in(*message));
      const bool keep_alive = message->keep_alive() && !stop.is_raised();
      if (!send_response(socket, std::move(response), keep_alive, message->method() != http::verb::head))
        return;
      if (!keep_alive) return socket.discard_input();
    }
  } catch (const Refusal& refusal) {
    send_last_refusal(socket, refusal);
  }
}

void refuse_connection(Descriptor descriptor, const Refusal& refusal) {
  TimedSocket socket(std::move(descriptor));
  send_last_refusal(socket, refusal);
}

}  // namespace graphrun::serve
