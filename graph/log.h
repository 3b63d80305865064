// The library never prints: messages go to the handler that the host installed, if any.
#pragma once

#include <functional>
#include <string>

#include "graph/format.h"

namespace graphrun {

enum class LogLevel { Debug, Info, Warning };

using LogHandler = std::function<void(LogLevel, const std::string&)>;

/// Messages at `least` and above go to `handler`, one at a time, from any thread.
void set_log_handler(LogHandler handler, LogLevel least);

bool log_enabled(LogLevel level);
void log_message(LogLevel level, const std::string& message);

template <class... Args>
void log_debug(FormatString<Args...> pattern, const Args&... args) {
  if (log_enabled(LogLevel::Debug)) log_message(LogLevel::Debug, format(pattern, args...));
}

template <class... Args>
void log_info(FormatString<Args...> pattern, const Args&... args) {
  if (log_enabled(LogLevel::Info)) log_message(LogLevel::Info, format(pattern, args...));
}

template <class... Args>
void log_warning(FormatString<Args...> pattern, const Args&... args) {
  if (log_enabled(LogLevel::Warning)) log_message(LogLevel::Warning, format(pattern, args...));
}

}  // namespace graphrun
