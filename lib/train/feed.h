/* The images of each step: which they are, and their augmented pixels. */
#pragma once

#include "base/memory.h"
#include "train/cache.h"
#include "train/regimen.h"

typedef struct fs_feed {
    const fs_regimen *regimen;
    const fs_roster *roster;
    fs_cache *cache;

    /* The last draw, one of each per image of the batch. A view is example * turns + turn, and its
     * class is the example's * turns + turn. */
    size_t *views;
    uint32_t *classes;

    size_t *order; /* a shuffle of all views, or room to choose an episode in */
    size_t epoch;  /* that `order` is shuffled for */
} fs_feed;

/* Carves the arrays of a feed whose first three members are set. */
void fs_feed_lay_out(fs_feed *feed, fs_layout *layout);

/* Chooses the images of a step. Any step may follow any other. */
void fs_feed_draw(fs_feed *feed, size_t step);

/* Draws them and writes batch x side x side x 3 floats. */
fewshot_status fs_feed_load(fs_feed *feed, size_t step, const fs_preprocessing *preprocessing,
                            float *pixels);
