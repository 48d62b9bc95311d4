/* Image formats, told apart by their content. */
#pragma once

#include <sys/types.h>

#include "base/file.h"
#include "io/images/resizer.h"

enum { FS_MAX_IMAGE_FILE = 512 << 20, FS_SIGNATURE_SIZE = 32 };

/* The name of a format that this build decodes, such as "JPEG", or NULL past the last. No codec is
 * loaded to answer. */
const char *fs_image_format_name(size_t index);

/* Reads the start of a file. Like read(), it returns the size, or -1 with errno set. */
ssize_t fs_read_signature(const char *path, char start[FS_SIGNATURE_SIZE]);

/* Whether the start of a file, or the end of its name, are an image's. The
 * format need not be one that can be decoded: such a file is to be refused, not overlooked. */
bool fs_has_image_signature(fs_bytes start);
bool fs_has_image_extension(const char *name);

/* Starts the resizer and feeds it the whole picture. */
fewshot_status fs_decode_image(fs_bytes file, fs_resizer *resizer);
