#pragma once

#include "codegen/kernel.h"
