// ND4J's ISchedule classes.
#pragma once

#include <string_view>

#include "serialization/dl4j/config.h"
#include "serialization/training/trainable.h"

namespace graphrun::training {

Schedule read_schedule(const dl4j::Config& schedule);

/// The member `schedule_key` if it is there, else the plain number `number_key`.
Schedule read_number_or_schedule(const dl4j::Config& owner, std::string_view number_key,
                                 std::string_view schedule_key);

}  // namespace graphrun::training
