/* PBM, PGM and PPM, in text or binary: three numbers and then bare samples. The packaged readers
 * either end the process on an error or take a file that is cut short for a whole one. */
#include <string.h>

#include "io/images/codecs/codecs.h"
#include "io/images/integers.h"

typedef struct decoder {
    const uint8_t *at, *end;
    bool text, bitmap;
    size_t white; /* the largest sample */
} decoder;

static void skip_blanks_and_comments(decoder *self) {
    for (bool comment = false; self->at < self->end; self->at++) {
        const uint8_t c = *self->at;
        comment = c == '#' || (comment && c != '\n' && c != '\r');
        if (!comment && c != ' ' && (c < '\t' || c > '\r'))
            return;
    }
}

static fewshot_status read_number(decoder *self, size_t most_digits, size_t *number) {
    skip_blanks_and_comments(self);
    if (self->at == self->end)
        return fs_fail_cut_short();
    const uint8_t *start = self->at;
    for (*number = 0; most_digits-- && self->at < self->end && *self->at - (unsigned)'0' < 10;)
        *number = fs_sum(fs_product(*number, 10), (size_t)(*self->at++ - '0'));
    return self->at > start ? FEWSHOT_OK : fs_fail(FEWSHOT_ERROR_FORMAT, "a number is missing");
}

static uint8_t brightness_of(const decoder *self, size_t sample) {
    if (self->bitmap)
        return sample ? 0 : 255;
    return (uint8_t)((fs_min(sample, self->white) * 255 + self->white / 2) / self->white);
}

static fewshot_status read_text_row(decoder *self, size_t count, uint8_t *row) {
    for (size_t i = 0; i < count; i++) {
        size_t sample;
        FS_TRY(read_number(self, self->bitmap ? 1 : SIZE_MAX, &sample));
        row[i] = brightness_of(self, sample);
    }
    return FEWSHOT_OK;
}

static fewshot_status read_binary_row(decoder *self, size_t count, uint8_t *row) {
    const size_t sample_size = self->white > 255 ? 2 : 1;
    const size_t size = self->bitmap ? fs_divide_up(count, 8) : count * sample_size;
    const uint8_t *from = self->at;
    if (size > (size_t)(self->end - from))
        return fs_fail_cut_short();
    self->at += size;
    if (self->white == 255)
        memcpy(row, from, count);
    else if (self->bitmap)
        for (size_t i = 0; i < count; i++)
            row[i] = brightness_of(self, from[i / 8] & 0x80u >> i % 8);
    else
        for (size_t i = 0; i < count; i++)
            row[i] = brightness_of(self, fs_big_endian(from + i * sample_size, sample_size));
    return FEWSHOT_OK;
}

static fewshot_status read_header(decoder *self, fs_frame *frame) {
    const int kind = self->at[1] - '1'; /* bitmap, grey and colour as text, then in binary */
    self->at += 2;
    self->text = kind < 3;
    self->bitmap = kind % 3 == 0;
    frame->format = kind % 3 == 2 ? FEWSHOT_PIXELS_RGB : FEWSHOT_PIXELS_GREY;
    FS_TRY(read_number(self, SIZE_MAX, &frame->width));
    FS_TRY(read_number(self, SIZE_MAX, &frame->height));
    if (!self->bitmap)
        FS_TRY(read_number(self, SIZE_MAX, &self->white));
    if (!self->white || self->white > UINT16_MAX)
        return fs_fail(FEWSHOT_ERROR_FORMAT, "its largest sample is not 1 to 65535");
    if (self->at == self->end)
        return fs_fail_cut_short();
    self->at++; /* one blank ends the header */
    return FEWSHOT_OK;
}

fewshot_status fs_decode_pnm(fs_bytes file, fs_resizer *resizer) {
    decoder self = {.at = file.data, .end = (const uint8_t *)file.data + file.size, .white = 1};
    fs_frame frame = {0};
    FS_TRY(read_header(&self, &frame));
    FS_TRY(fs_resizer_start(resizer, &frame));
    const size_t count = frame.width * fs_pixel_size(frame.format);
    uint8_t *row = fs_alloc(count, 1);
    fewshot_status status = row ? FEWSHOT_OK : FEWSHOT_ERROR_MEMORY;
    for (size_t y = 0; y < frame.height && !status; y++) {
        status = self.text ? read_text_row(&self, count, row) : read_binary_row(&self, count, row);
        if (!status)
            fs_resizer_feed(resizer, row, 0, 1);
    }
    free(row);
    return status;
}
