/* Reads the input as the archive of an .npz. */
#include "fuzz/fuzz.h"
#include "numpy/archive.h"
#include "support/memory.h"

static void read_member(const zip_archive *archive, const char *name) {
    static zip_member member;
    static uint8_t buffer[1 << 14];
    if (!zip_find(archive, name, &member))
        return;
    bool going = zip_begin(archive, &member, name);
    for (uint64_t done = 0; going && done < member.size; done += sizeof buffer)
        going = zip_read(&member, buffer, smaller(member.size - done, sizeof buffer));
    zip_end(&member, going);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    FILE *file = must(fmemopen((void *)data, size, "rb"));
    zip_archive archive;
    if (zip_open(file, &archive)) {
        read_member(&archive, "features.npy");
        read_member(&archive, "labels.npy");
        zip_close(&archive);
    }
    fclose(file);
    return 0;
}
