// Where one run's time goes, kernel by kernel.
#pragma once

#include <string>
#include <vector>

#include "tools/command/client.h"
#include "tools/command/roofline.h"

namespace graphrun::command {

struct KernelProfile {
  std::string kind;
  Texts nodes;        // of the model
  DType dtype;        // of its arithmetic
  int64_t bytes = 0;  // these three are for one launch
  int64_t operations = 0;
  double microseconds = 0;
  int64_t launches = 0;

  // Set by compare_with_roofline().
  double roofline_share = 0;
  bool is_memory_bound = true;
};

struct Profile {
  std::vector<KernelProfile> kernels;  // in the order of their first launch
  std::vector<size_t> launches;        // positions in `kernels`
  double bytes_per_microsecond = 0;    // the roofline's
};

int64_t count_launches(Caller& caller);

/// Times each kernel on its own: the median of several launches.
Profile measure_profile(Caller& caller);

void compare_with_roofline(Profile& profile, Roofline& roofline);

/// A table, with the slowest kernel first.
std::string profile_table(const Profile& profile);
std::string profile_json(const Profile& profile);

/// The launches end to end, in the Trace Event format that Perfetto opens.
std::string profile_trace(const Profile& profile, const std::string& device);

}  // namespace graphrun::command
