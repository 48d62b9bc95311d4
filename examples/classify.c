/* The main job: learn the classes in a folder, save the classifier, and label a new image.
 *
 *   cc classify.c $(pkg-config --cflags --libs fewshot) -o classify
 *   ./classify photos/ birds.fewshot new.jpg */
#include <fewshot.h>
#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 4) {
        fprintf(stderr, "usage: %s FOLDER_OF_CLASS_FOLDERS MODEL IMAGE\n", argv[0]);
        return 2;
    }
    fewshot_dataset *photos = NULL, *image = NULL;
    fewshot_backbone *backbone = NULL;
    fewshot_finetuner *finetuner = NULL;
    fewshot_classifier *classifier = NULL;
    fewshot_prediction answer;

    /* FEWSHOT_OK is 0, so the first failure ends the chain. NULL asks for the default. */
    const int failed =
        fewshot_dataset_new(&photos) || fewshot_dataset_add_classes(photos, argv[1], NULL) ||
        fewshot_dataset_new(&image) || fewshot_dataset_add_path(image, argv[3], NULL, NULL) ||
        fewshot_backbone_open(NULL, NULL, &backbone) ||
        fewshot_finetuner_new(NULL, NULL, &finetuner) ||
        fewshot_finetuner_fit_images(finetuner, backbone, photos, NULL, NULL, &classifier) ||
        fewshot_classifier_save(classifier, argv[2], NULL) ||
        fewshot_classifier_predict(classifier, image, NULL, &answer, 1, NULL, 0);

    if (failed) {
        fprintf(stderr, "%s\n", fewshot_last_error());
    } else {
        const fewshot_prototypes *classes = fewshot_classifier_prototypes(classifier);
        printf("%s %.2f%s\n", fewshot_prototypes_label(classes, answer.class_index),
               answer.probability, answer.unknown ? " (unknown)" : "");
    }
    fewshot_classifier_free(classifier);
    fewshot_finetuner_free(finetuner);
    fewshot_backbone_free(backbone);
    fewshot_dataset_free(image);
    fewshot_dataset_free(photos);
    return failed;
}
