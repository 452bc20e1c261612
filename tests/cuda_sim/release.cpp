// The CUDA release that a build of the stand-in claims to be.
#include "driver/state.h"

const int sim::kRelease = NORN_SIM_RELEASE;
