#include "kernels/vector.h"
