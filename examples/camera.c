/* Labels a region of every frame from a camera, and learns new classes while it runs.
 *
 *   mkfifo frames
 *   ffmpeg -nostdin -y -i /dev/video0 -s 640x480 -pix_fmt bgr24 -f rawvideo frames &
 *   camera parts.fewshot frames 640 480 200 120 240 240
 *
 * Type a label to teach it what is in the region now. The teacher edits a clone of the classifier
 * and swaps it in, so no frame waits for a lesson. */
#include <fewshot.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHANNELS = 3, LARGEST_SIDE = 16384 };

struct region {
    size_t x, y, width, height;
};

struct camera {
    const char *model_path;
    size_t width, height;
    struct region region;

    pthread_mutex_t lock; /* over the rest */
    fewshot_classifier *classifier;
    uint8_t *latest_frame;
    bool has_frame;
};

static size_t frame_size(const struct camera *camera) {
    return camera->width * camera->height * CHANNELS;
}

/* No pixel is copied: the region is its corner in the frame, with the frame's stride. */
static fewshot_status view_region(const struct camera *camera, const uint8_t *frame,
                                  const char *label, fewshot_dataset **view) {
    const struct region *region = &camera->region;
    const size_t stride = camera->width * CHANNELS;
    const uint8_t *corner = frame + region->y * stride + region->x * CHANNELS;
    const fewshot_status status = fewshot_dataset_new(view);
    if (status)
        return status;
    return fewshot_dataset_add_pixels(*view, corner, region->width, region->height, stride,
                                      FEWSHOT_PIXELS_BGR, NULL, label, NULL);
}

/* A clone costs next to nothing, and stays as it is whatever the teacher does meanwhile. */
static fewshot_status take_classifier(struct camera *camera, fewshot_classifier **clone) {
    pthread_mutex_lock(&camera->lock);
    const fewshot_status status = fewshot_classifier_clone(camera->classifier, clone);
    pthread_mutex_unlock(&camera->lock);
    return status;
}

static bool label_frame(struct camera *camera, const uint8_t *frame) {
    fewshot_classifier *classifier = NULL;
    fewshot_dataset *view = NULL;
    fewshot_prediction answer;
    const bool failed = take_classifier(camera, &classifier) ||
                        view_region(camera, frame, NULL, &view) ||
                        fewshot_classifier_predict(classifier, view, NULL, &answer, 1, NULL, 0);
    if (failed) {
        fprintf(stderr, "%s\n", fewshot_last_error());
    } else {
        const fewshot_prototypes *classes = fewshot_classifier_prototypes(classifier);
        printf("%s %.2f%s\n", fewshot_prototypes_label(classes, answer.class_index),
               answer.probability, answer.unknown ? " (unknown)" : "");
    }
    fewshot_dataset_free(view);
    fewshot_classifier_free(classifier);
    return !failed;
}

static void learn_frame(struct camera *camera, const uint8_t *frame, const char *label) {
    fewshot_classifier *classifier = NULL;
    fewshot_dataset *view = NULL;
    if (take_classifier(camera, &classifier) || view_region(camera, frame, label, &view) ||
        fewshot_classifier_add_images(classifier, view, NULL) ||
        fewshot_classifier_save(classifier, camera->model_path, NULL)) {
        fprintf(stderr, "%s\n", fewshot_last_error());
    } else {
        pthread_mutex_lock(&camera->lock);
        fewshot_classifier *previous = camera->classifier;
        camera->classifier = classifier;
        pthread_mutex_unlock(&camera->lock);
        classifier = previous;
        fprintf(stderr, "learned %s\n", label);
    }
    fewshot_dataset_free(view);
    fewshot_classifier_free(classifier);
}

/* The teacher's thread: one lesson for each line of standard input. */
static void *teach(void *argument) {
    struct camera *camera = argument;
    uint8_t *frame = malloc(frame_size(camera));
    char label[256];
    while (frame && fgets(label, sizeof label, stdin)) {
        label[strcspn(label, "\n")] = '\0';
        pthread_mutex_lock(&camera->lock);
        const bool has_frame = camera->has_frame;
        memcpy(frame, camera->latest_frame, frame_size(camera));
        pthread_mutex_unlock(&camera->lock);
        if (has_frame)
            learn_frame(camera, frame, label);
        else
            fputs("there is no frame to learn yet\n", stderr);
    }
    free(frame);
    return NULL;
}

/* The main thread: one answer for each frame. */
static bool watch(struct camera *camera, FILE *frames) {
    uint8_t *frame = malloc(frame_size(camera));
    bool ok = frame != NULL;
    while (ok && fread(frame, frame_size(camera), 1, frames) == 1) {
        pthread_mutex_lock(&camera->lock);
        memcpy(camera->latest_frame, frame, frame_size(camera));
        camera->has_frame = true;
        pthread_mutex_unlock(&camera->lock);
        ok = label_frame(camera, frame);
    }
    free(frame);
    return ok;
}

static bool parse_geometry(char **words, struct camera *camera) {
    struct region *region = &camera->region;
    size_t *const numbers[] = {&camera->width, &camera->height, &region->x,
                               &region->y,     &region->width,  &region->height};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        char *end;
        *numbers[i] = strtoul(words[i], &end, 10);
        if (*end || *numbers[i] > LARGEST_SIDE)
            return false;
    }
    return region->width && region->x + region->width <= camera->width && region->height &&
           region->y + region->height <= camera->height;
}

int main(int argc, char **argv) {
    struct camera camera = {.lock = PTHREAD_MUTEX_INITIALIZER};
    if (argc != 9 || !parse_geometry(argv + 3, &camera)) {
        fprintf(stderr, "usage: %s MODEL BGR_FRAMES WIDTH HEIGHT X Y REGION_WIDTH REGION_HEIGHT\n",
                argv[0]);
        return 2;
    }
    camera.model_path = argv[1];
    if (fewshot_classifier_load(camera.model_path, NULL, &camera.classifier)) {
        fprintf(stderr, "%s\n", fewshot_last_error());
        return 1;
    }
    setvbuf(stdout, NULL, _IOLBF, 0);
    camera.latest_frame = calloc(1, frame_size(&camera));
    FILE *frames = fopen(argv[2], "rb");
    pthread_t teacher;
    bool ok = camera.latest_frame && frames && !pthread_create(&teacher, NULL, teach, &camera);
    if (ok) {
        ok = watch(&camera, frames);
        fputs("no more frames: end the input to quit\n", stderr);
        pthread_join(teacher, NULL);
    } else {
        perror(argv[2]);
    }
    if (frames)
        fclose(frames);
    free(camera.latest_frame);
    fewshot_classifier_free(camera.classifier);
    return !ok;
}
