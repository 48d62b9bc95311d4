/* The image formats that this build decodes. */
#pragma once

#include <stddef.h>

/* The name of one, such as "JPEG", or NULL past the last. No codec is loaded to answer. */
const char *fs_image_format_name(size_t index);
