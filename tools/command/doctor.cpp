#include "runtime/cuda/platform/doctor.h"

#include "tools/command/console.h"
#include "tools/command/subcommands.h"

namespace graphrun::command {

ExitCode examine_machine(const Arguments& arguments) {
  const cuda::DoctorReport report = cuda::run_doctor();
  write_result(arguments.json ? report.json : report.text);
  return report.usable ? kSuccess : kDeviceUnavailable;
}

}  // namespace graphrun::command
