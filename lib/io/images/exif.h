#pragma once

#include <stddef.h>
#include <stdint.h>

/* The orientation, 1 to 8, in EXIF data with or without JPEG's "Exif" prefix. It is 0 if the tag
 * is absent or malformed. */
unsigned fs_exif_orientation(const uint8_t *exif, size_t size);
