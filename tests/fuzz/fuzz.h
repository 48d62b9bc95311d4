/* What a fuzz target defines. libFuzzer calls it under scripts/fuzz, and replay.c in the tests. */
#pragma once

#include <stddef.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
