#include "api/train.h"

#include "api/backbone.h"
#include "api/finetuner.h"
#include "api/float_mode.h"
#include "base/memory.h"
#include "train/pretrain.h"
#include "train/tune.h"

fewshot_status fewshot_finetuner_train(const fewshot_finetuner *finetuner,
                                       const fewshot_backbone *backbone,
                                       const fewshot_dataset *images,
                                       const fewshot_dataset *validation, const char *folder,
                                       const fewshot_options *options, fewshot_backbone **trained) {
    FS_OUTPUT(trained);
    FS_REQUIRE(finetuner);
    FS_REQUIRE(backbone);
    FS_REQUIRE(images);
    FS_DEFAULT_FLOAT_MODE();
    fewshot_options merged;
    fs_model *model;
    FS_TRY(fs_options_merge(&finetuner->options, options, &merged));
    FS_TRY(fs_pretrain(fs_backbone_model(backbone), images, validation, folder, &merged, &model));
    return fs_backbone_from_model(model, backbone, &merged, trained);
}

fewshot_status fs_tune_backbone(const fewshot_backbone *backbone, const fewshot_dataset *support,
                                const fewshot_dataset *unlabelled, const fewshot_options *options,
                                fs_tuned *tuned) {
    fs_tuning result;
    fewshot_status status =
        fs_tune(fs_backbone_model(backbone), support, unlabelled, options, &result);
    *tuned = (fs_tuned){.changed = result.model,
                        .classes = result.classes,
                        .weights = result.weights,
                        .biases = result.biases,
                        .normalizes = result.unit_inputs,
                        .temperature_factor = result.temperature_factor,
                        .novelty_factor = result.novelty_factor};
    if (result.model)
        status = fs_backbone_from_model(result.model, backbone, options, &tuned->backbone);
    else
        tuned->backbone = fs_backbone_retain(backbone);
    if (status)
        fs_tuned_free(tuned);
    return status;
}

void fs_tuned_free(fs_tuned *tuned) {
    fewshot_backbone_free(tuned->backbone);
    free(tuned->weights);
    free(tuned->biases);
    *tuned = (fs_tuned){0};
}
