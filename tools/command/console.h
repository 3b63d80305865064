// Results go to standard output, and everything else to standard error.
#pragma once

#include <string>
#include <string_view>

#include "graph/format.h"

namespace graphrun::command {

void write_result(std::string_view text);
void write_note(const std::string& line);

template <class... Args>
void print(FormatString<Args...> pattern, const Args&... args) {
  write_result(format(pattern, args...));
}

/// One line on standard error.
template <class... Args>
void note(FormatString<Args...> pattern, const Args&... args) {
  write_note(format(pattern, args...));
}

/// Fails if any result could not be written.
void finish_output();

/// Turns the library's log into notes; its debug messages too with GRAPHRUN_LOG=debug.
void show_library_log();

/// Holds back notes while it lives, so that the device's description can come first although opening the
/// device logs. Debug output is never held back.
class HeldNotes {
 public:
  HeldNotes();
  ~HeldNotes();
  HeldNotes(const HeldNotes&) = delete;
  HeldNotes& operator=(const HeldNotes&) = delete;

  void put_first(const std::string& line);
};

/// "312 B", "1.50 MB"; and "12.3 us", "4.56 ms".
std::string bytes_text(double bytes);
std::string duration_text(double microseconds);

}  // namespace graphrun::command
