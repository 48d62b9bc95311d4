#include "train/feed.h"

#include "io/images/broken.h"

void fs_feed_lay_out(fs_feed *feed, fs_layout *layout) {
    const fs_regimen *regimen = feed->regimen;
    feed->views = fs_carve(layout, regimen->batch, sizeof *feed->views);
    feed->classes = fs_carve(layout, regimen->batch, sizeof *feed->classes);
    feed->order = fs_carve(layout, feed->roster->count * regimen->turns + regimen->classes,
                           sizeof *feed->order);
    feed->epoch = FEWSHOT_NONE;
}

/* Puts `chosen` different numbers below `count` at the front of `numbers`. */
static void choose(fs_random *random, size_t *numbers, size_t count, size_t chosen) {
    for (size_t i = 0; i < count; i++)
        numbers[i] = i;
    fs_random_choose(random, numbers, count, chosen);
}

/* Epochs follow each other without a gap, so every batch is full whatever the number of images. */
static void draw_shuffled(fs_feed *feed, size_t step) {
    const fs_regimen *regimen = feed->regimen;
    const size_t count = feed->roster->count * regimen->turns;
    for (size_t i = 0; i < regimen->batch; i++) {
        const size_t position = step * regimen->batch + i;
        if (feed->epoch != position / count) {
            feed->epoch = position / count;
            fs_random random = fs_regimen_random(regimen, FS_FOR_ORDER, feed->epoch);
            choose(&random, feed->order, count, count);
        }
        feed->views[i] = feed->order[position % count];
    }
}

static void draw_episode(const fs_feed *feed, fs_random *random, size_t *views) {
    const fs_regimen *regimen = feed->regimen;
    const size_t shots = regimen->shots, queries = regimen->queries;
    size_t *classes = feed->order, *members = feed->order + regimen->classes;
    choose(random, classes, regimen->classes, regimen->ways);
    for (size_t way = 0; way < regimen->ways; way++) {
        const size_t upright = classes[way] / regimen->turns, turn = classes[way] % regimen->turns;
        const size_t size = fs_class_size(feed->roster, upright);
        choose(random, members, size, fs_min(size, shots + queries));
        for (size_t i = 0; i < shots + queries; i++) {
            const size_t place =
                i < shots ? way * shots + i : regimen->ways * shots + way * queries + i - shots;
            views[place] =
                (feed->roster->starts[upright] + members[i % size]) * regimen->turns + turn;
        }
    }
}

void fs_feed_draw(fs_feed *feed, size_t step) {
    const fs_regimen *regimen = feed->regimen;
    if (regimen->ways) {
        fs_random random = fs_regimen_random(regimen, FS_FOR_EPISODE, step);
        for (size_t i = 0; i < regimen->episodes; i++)
            draw_episode(feed, &random, feed->views + i * (regimen->batch / regimen->episodes));
    } else {
        draw_shuffled(feed, step);
    }
    for (size_t i = 0; i < regimen->batch; i++) {
        const size_t example = feed->views[i] / regimen->turns,
                     turn = feed->views[i] % regimen->turns;
        feed->classes[i] = (uint32_t)(feed->roster->classes[example] * regimen->turns + turn);
    }
}

typedef struct loading {
    const fs_feed *feed;
    size_t step;
    const fs_preprocessing *preprocessing;
    float *pixels;
    fs_broken broken;
} loading;

static void load_one(void *context, size_t index, size_t worker) {
    loading *job = context;
    const fs_feed *feed = job->feed;
    const fs_regimen *regimen = feed->regimen;
    const size_t view = feed->views[index], item = feed->roster->items[view / regimen->turns];
    const size_t side = job->preprocessing->side;
    const uint8_t *rgb;
    if (fs_broken_note(&job->broken, item, fs_cache_image(feed->cache, item, worker, &rgb)))
        return;
    fs_random random = fs_regimen_random(regimen, FS_FOR_VIEW, job->step * regimen->batch + index);
    fs_augment(&regimen->augmentation, &random, rgb, feed->cache->preprocessing.side,
               (unsigned)(view % regimen->turns), job->preprocessing,
               job->pixels + index * side * side * 3);
}

fewshot_status fs_feed_load(fs_feed *feed, size_t step, const fs_preprocessing *preprocessing,
                            float *pixels) {
    loading job = {.feed = feed, .step = step, .preprocessing = preprocessing, .pixels = pixels};
    fs_feed_draw(feed, step);
    fs_parallel(feed->cache->threads, feed->regimen->batch, load_one, &job);
    /* An image that has broken since the start cannot be skipped any more. */
    return fs_broken_finish(&job.broken, NULL, FEWSHOT_OK);
}
