/* Needs no pretrained model: trains Conv-4 on five classes of Fashion-MNIST, then learns the other
 * five from five images each. Debian's dataset-fashion-mnist has the images.
 *
 *   cc pretrain.c $(pkg-config --cflags --libs fewshot) -o pretrain
 *   ./pretrain /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz [EPOCHS] */
#include <fewshot.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CLASSES = 10, SHOTS = 5, TESTS_PER_CLASS = 200 };

typedef struct split {
    fewshot_dataset *base, *support, *test;
} split;

/* The even classes are for pretraining. The odd ones are trousers, dresses, sandals, sneakers and
 * ankle boots, and the backbone sees no shoe before it has to tell these apart. */
static int divide(const fewshot_dataset *all, split *parts) {
    size_t seen[CLASSES] = {0};
    int failed = fewshot_dataset_new(&parts->base) || fewshot_dataset_new(&parts->support) ||
                 fewshot_dataset_new(&parts->test);
    for (size_t i = 0; !failed && i < fewshot_dataset_count(all); i++) {
        const char *label;
        fewshot_dataset_item(all, i, NULL, &label, NULL);
        const size_t kind = strtoul(label, NULL, 10) % CLASSES, number = seen[kind]++;
        fewshot_dataset *part = kind % 2 == 0    ? parts->base
                                : number < SHOTS ? parts->support
                                                 : parts->test;
        if (part == parts->base || number < SHOTS + TESTS_PER_CLASS)
            failed = fewshot_dataset_add_range(part, all, i, 1);
    }
    return failed;
}

/* Learns the new classes on a backbone, and prints how many test images it gets right. */
static int measure(const char *name, const fewshot_finetuner *finetuner,
                   const fewshot_backbone *backbone, const split *parts) {
    static fewshot_prediction answers[CLASSES / 2 * TESTS_PER_CLASS];
    const size_t count = fewshot_dataset_count(parts->test);
    fewshot_classifier *classifier = NULL;
    const int failed =
        fewshot_finetuner_fit_images(finetuner, backbone, parts->support, NULL, NULL,
                                     &classifier) ||
        fewshot_classifier_predict(classifier, parts->test, NULL, answers, count, NULL, 0);
    size_t right = 0;
    for (size_t i = 0; !failed && i < count; i++) {
        const char *truth;
        fewshot_dataset_item(parts->test, i, NULL, &truth, NULL);
        right += !strcmp(truth, fewshot_prototypes_label(fewshot_classifier_prototypes(classifier),
                                                         answers[i].class_index));
    }
    if (!failed)
        printf("%s: %zu of %zu new images right\n", name, right, count);
    fewshot_classifier_free(classifier);
    return failed;
}

static int show_progress(void *user, const char *stage, size_t done, size_t total,
                         const char *detail) {
    (void)user;
    if (!strcmp(stage, "training") && done && done * 10 / total != (done - 1) * 10 / total)
        fprintf(stderr, "step %zu of %zu: %s\n", done, total, detail);
    return 0;
}

int main(int argc, char **argv) {
    if (argc != 2 && argc != 3) {
        fprintf(stderr, "usage: %s FASHION_MNIST_IDX_IMAGES [EPOCHS]\n", argv[0]);
        return 2;
    }
    fewshot_options *options = NULL;
    fewshot_dataset *all = NULL;
    split parts = {0};
    fewshot_finetuner *finetuner = NULL;
    fewshot_backbone *untrained = NULL, *trained = NULL;

    const int failed =
        fewshot_options_new(&options) || fewshot_options_set_int(options, "image_size", 32) ||
        fewshot_options_set_string(options, "objective", "classify") ||
        fewshot_options_set_string(options, "epochs", argc == 3 ? argv[2] : "4") ||
        fewshot_options_set_callbacks(options, show_progress, NULL, NULL) ||
        fewshot_dataset_new(&all) || fewshot_dataset_add_classes(all, argv[1], NULL) ||
        divide(all, &parts) || fewshot_backbone_new("conv4", options, &untrained) ||
        fewshot_finetuner_new(options, NULL, &finetuner) ||
        measure("random weights", finetuner, untrained, &parts) ||
        fewshot_finetuner_train(finetuner, untrained, parts.base, NULL, NULL, options, &trained) ||
        measure("pretrained", finetuner, trained, &parts);

    if (failed)
        fprintf(stderr, "%s\n", fewshot_last_error());
    fewshot_backbone_free(untrained);
    fewshot_backbone_free(trained);
    fewshot_finetuner_free(finetuner);
    fewshot_dataset_free(parts.base);
    fewshot_dataset_free(parts.support);
    fewshot_dataset_free(parts.test);
    fewshot_dataset_free(all);
    fewshot_options_free(options);
    return failed;
}
