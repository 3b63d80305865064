#include "tools/command/console.h"

#include <graphrun/graphrun.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <mutex>
#include <optional>
#include <system_error>

#include "graph/error.h"

namespace graphrun::command {
namespace {

std::mutex notes_mutex;
std::optional<std::string> held_notes;

bool wants_debug_log() {
  const char* level = std::getenv("GRAPHRUN_LOG");
  return level != nullptr && std::string_view(level) == "debug";
}

[[noreturn]] void fail_to_print() {
  fail_file("standard output cannot be written: {}", std::generic_category().message(errno));
}

/// Three significant digits, in the largest of `units` that is reached. Each is 1000 of the one before.
std::string scaled_text(double value, std::initializer_list<const char*> units) {
  const auto* unit = units.begin();
  for (; value >= 999.5 && unit + 1 != units.end(); ++unit) value /= 1000;
  return format("{:.{}f} {}", value, value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, *unit);
}

}  // namespace

void write_result(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size()) fail_to_print();
}

void write_note(const std::string& line) {
  const std::lock_guard lock(notes_mutex);
  if (held_notes) {
    *held_notes += line + "\n";
  } else {
    std::fflush(stdout);  // keeps the order when both go to one place
    std::fputs((line + "\n").c_str(), stderr);
  }
}

void finish_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) fail_to_print();
}

void show_library_log() {
  const auto show = [](void*, graphrun_log_level level, const char* message) {
    note("{}{}", level == GRAPHRUN_LOG_WARNING ? "warning: " : "", message);
  };
  graphrun_set_log_callback(show, nullptr, wants_debug_log() ? GRAPHRUN_LOG_DEBUG : GRAPHRUN_LOG_INFO);
}

HeldNotes::HeldNotes() {
  const std::lock_guard lock(notes_mutex);
  if (!wants_debug_log()) held_notes.emplace();
}

HeldNotes::~HeldNotes() {
  const std::lock_guard lock(notes_mutex);
  if (held_notes) std::fputs(held_notes->c_str(), stderr);
  held_notes.reset();
}

void HeldNotes::put_first(const std::string& line) { std::fputs((line + "\n").c_str(), stderr); }

std::string bytes_text(double bytes) {
  return bytes < 1000 ? format("{:.0f} B", bytes) : scaled_text(bytes, {"B", "kB", "MB", "GB", "TB"});
}

std::string duration_text(double microseconds) { return scaled_text(microseconds, {"us", "ms", "s"}); }

}  // namespace graphrun::command
