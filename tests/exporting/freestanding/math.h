// All that an export needs of <math.h>.
#pragma once

#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
extern "C" double sqrt(double);
extern "C" float sqrtf(float);
