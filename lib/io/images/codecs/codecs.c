#include "io/images/codecs/codecs.h"

#include <dlfcn.h>
#include <string.h>

size_t fs_cursor_read(fs_cursor *cursor, void *to, size_t size) {
    if (cursor->at >= cursor->file.size)
        return 0;
    size = fs_min(size, cursor->file.size - cursor->at);
    memcpy(to, (const char *)cursor->file.data + cursor->at, size);
    cursor->at += size;
    return size;
}

/* The library stays loaded, so after the first time this is a few look-ups and needs no state. */
fewshot_status fs_load_functions(const char *soname, const char *names, void *pointers) {
    void *library = dlopen(soname, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return fs_fail(FEWSHOT_ERROR_UNSUPPORTED, "it needs %s: %s", soname, dlerror());
    fewshot_status status = FEWSHOT_OK;
    for (char *to = pointers; *names && !status; names += strlen(names) + 1, to += sizeof(void *)) {
        void *function = dlsym(library, names);
        memcpy(to, &function, sizeof function);
        if (!function)
            status = fs_fail(FEWSHOT_ERROR_UNSUPPORTED, "%s is too old to have %s", soname, names);
    }
    dlclose(library);
    return status;
}
