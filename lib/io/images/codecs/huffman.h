/* JPEG's entropy coding, as far as jpeg_means.c needs it. A symbol holds a run of zero coefficients
 * in its high four bits and, in its low four, the number of value bits that follow its code. */
#pragma once

#include <endian.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* ---- Bits ---- */

/* The next `count` bits, from the top of `window`. There are always enough for one code. */
typedef struct fs_bits {
    uint64_t window;
    const uint8_t *next;
    unsigned count;
    bool invalid; /* a code was met that its table lacks */
} fs_bits;

/* Takes up to 32 bits. Refilling first, without a branch, keeps the load off the path from one
 * table look-up to the next. */
static inline void fs_bits_drop(fs_bits *bits, unsigned count) {
    uint64_t more;
    memcpy(&more, bits->next, sizeof more);
    bits->window = (bits->window | be64toh(more) >> bits->count) << count;
    bits->next += (63 - bits->count) / 8;
    bits->count = (bits->count | 56) - count;
}

/* A signed value of up to 15 bits. It is negative if its first bit is 0. */
static inline int fs_bits_value(fs_bits *bits, unsigned size) {
    const int raw = (int)(bits->window >> 1 >> (63 - size)), positive = (int)(bits->window >> 63);
    fs_bits_drop(bits, size);
    return raw - ((positive - 1) & ((1 << size) - 1));
}

/* ---- The data between two markers, without the zeros that follow its 0xFF bytes ---- */

enum {
    FS_SEGMENT_CHUNK = 16384,
    FS_SEGMENT_MARGIN = 2048 /* six blocks take at most 1488 bytes, and the window reads ahead */
};

typedef struct fs_segment {
    fs_bits bits;
    const uint8_t *source, *source_end;
    uint8_t *end;  /* of the data in `chunk` */
    bool complete; /* `source` has reached a marker or the end of the file */
    uint8_t chunk[FS_SEGMENT_CHUNK + FS_SEGMENT_MARGIN];
} fs_segment;

void fs_segment_open(fs_segment *segment, const uint8_t *source, size_t size);

/* Makes it safe to read six blocks. False if the reads so far went wrong or past the end. */
bool fs_segment_prepare(fs_segment *segment);

/* Moves on to the next segment, if the reads took exactly this one and `marker` follows it. */
bool fs_segment_restart(fs_segment *segment, size_t marker);

/* ---- Codes ---- */

enum { FS_LONGEST_CODE = 16, FS_SHORT_CODE = 9, FS_STRIDE_BITS = 12, FS_BLOCK_SIZE = 64 };

/* What the symbols whose codes lie within FS_STRIDE_BITS add up to. */
typedef struct fs_stride {
    uint8_t bits;
    uint8_t coefficients; /* plus FS_ENDS_BLOCK; 255 if not even one code is that short */
} fs_stride;

enum { FS_ENDS_BLOCK = 128 };

typedef struct fs_huffman {
    fs_stride strides[1 << FS_STRIDE_BITS];
    uint8_t short_lengths[1 << FS_SHORT_CODE]; /* or FS_SHORT_CODE + 1, for any longer code */
    uint32_t limits[FS_LONGEST_CODE + 1]; /* codes of a length, padded to 16 bits, are below this */
    int32_t offsets[FS_LONGEST_CODE + 1]; /* from a code of a length to its place in `symbols` */
    const uint8_t *symbols;
} fs_huffman;

/* counts[n] codes are n bits long. False if no code has those lengths. */
bool fs_huffman_build(fs_huffman *table, const uint8_t *counts, const uint8_t *symbols);
void fs_huffman_build_strides(fs_huffman *table);

/* The length of the code at the top of 16 bits, or 0 if there is none. */
static inline unsigned fs_huffman_find(const fs_huffman *table, uint32_t top, unsigned *symbol) {
    unsigned length = table->short_lengths[top >> (FS_LONGEST_CODE - FS_SHORT_CODE)];
    while (top >= table->limits[length])
        if (++length > FS_LONGEST_CODE)
            return *symbol = 0;
    *symbol = table->symbols[(int32_t)(top >> (FS_LONGEST_CODE - length)) + table->offsets[length]];
    return length;
}

static inline unsigned fs_huffman_symbol(const fs_huffman *table, fs_bits *bits) {
    unsigned symbol;
    const unsigned length = fs_huffman_find(table, (uint32_t)(bits->window >> 48), &symbol);
    bits->invalid |= !length;
    fs_bits_drop(bits, length);
    return symbol;
}

/* 0xF0 is the one symbol without a value that does not: it stands for sixteen zeros. */
static inline bool fs_huffman_ends_block(unsigned symbol) {
    return !(symbol & 15) && symbol != 0xF0;
}

/* Steps over the coefficients of a block from number `k` on. */
static inline void fs_huffman_skip_block(const fs_huffman *table, fs_bits *bits, unsigned k) {
    while (k < FS_BLOCK_SIZE) {
        const fs_stride stride = table->strides[bits->window >> (64 - FS_STRIDE_BITS)];
        const unsigned reached = k + stride.coefficients;
        if (__builtin_expect(reached < FS_BLOCK_SIZE, 1)) {
            fs_bits_drop(bits, stride.bits);
            k = reached;
        } else if (reached - FS_ENDS_BLOCK < FS_BLOCK_SIZE) {
            fs_bits_drop(bits, stride.bits);
            return;
        } else { /* a long code, or a block that may fill up in the middle of the stride */
            const unsigned symbol = fs_huffman_symbol(table, bits);
            fs_bits_drop(bits, symbol & 15);
            k += fs_huffman_ends_block(symbol) ? FS_BLOCK_SIZE : (symbol >> 4) + 1;
        }
    }
}
