#include "tools/serve/refusal.h"

#include <exception>

#include "graph/error.h"

namespace graphrun::serve {
namespace {

Refusal refusal_for(const Error& error) {
  switch (error.kind()) {
    case ErrorKind::InvalidArgument:
    case ErrorKind::InvalidFile:
    case ErrorKind::Unsupported:
    case ErrorKind::RunFailed: return {Status::BadRequest, error.what()};
    case ErrorKind::Cancelled: return {Status::RunTimeout, "the run was stopped at the server's time limit"};
    case ErrorKind::DeviceUnavailable:
    case ErrorKind::OutOfMemory:
    case ErrorKind::Internal:
    case ErrorKind::DeviceLost: break;
  }
  return {Status::InternalError, error.what(), error.kind() == ErrorKind::DeviceLost};
}

}  // namespace

Refusal current_refusal() {
  try {
    throw;
  } catch (const Refusal& refusal) {
    return refusal;
  } catch (const Error& error) {
    return refusal_for(error);
  } catch (const std::exception& error) {
    return {Status::InternalError, error.what()};
  }
}

}  // namespace graphrun::serve
