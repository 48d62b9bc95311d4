/* Whatever the reader accepts must lie within the file, and must survive being written again. */
#include <string.h>

#include "base/memory.h"
#include "fuzz/fuzz.h"
#include "io/files/safetensors.h"
#include "mend.h"

static void check_copy(const fs_safetensors *file, fs_bytes written) {
    fs_safetensors copy;
    if (fs_safetensors_parse(written, "copy", &copy) || copy.count != file->count)
        abort();
    for (size_t i = 0; i < copy.count; i++) {
        const fs_tensor *a = &file->tensors[i].tensor, *b = &copy.tensors[i].tensor;
        if (a->dtype != b->dtype || fs_tensor_expect(b, "copy", a->rank, a->shape) ||
            memcmp(a->data, b->data, fs_tensor_bytes(a)) != 0)
            abort();
    }
    fs_safetensors_close(&copy);
}

static void try_file(const uint8_t *data, size_t size) {
    fs_safetensors file;
    if (fs_safetensors_parse((fs_bytes){data, size}, "input", &file))
        return;
    void *bytes;
    size_t written;
    if (!fs_safetensors_write(file.tensors, file.count, NULL,
                              (fs_destination){.bytes = &bytes, .size = &written})) {
        check_copy(&file, (fs_bytes){bytes, written});
        free(bytes);
    }
    fs_safetensors_close(&file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    try_file(data, size);
    uint8_t *mended = with_header_length_mended(data, size);
    if (mended && memcmp(mended, data, sizeof(uint64_t)) != 0)
        try_file(mended, size);
    free(mended);
    return 0;
}
