// Any one of the parts behind libcudnn.
#include "mock.h"

namespace {
int version_status() { return graphrun::simulator::setting("version_status", 0); }
}  // namespace

MOCK_API int cudnnGraphVersionCheck() { return version_status(); }
MOCK_API int cudnnOpsVersionCheck() { return version_status(); }
MOCK_API int cudnnCnnVersionCheck() { return version_status(); }
MOCK_API int cudnnOpsInferVersionCheck() { return version_status(); }
MOCK_API int cudnnCnnInferVersionCheck() { return version_status(); }
