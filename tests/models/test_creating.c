/* New networks, and what training does to a copy. */
#include <math.h>

#include "fixtures.h"

static fewshot_status try_new(const char *architecture, const char *settings,
                              fewshot_backbone **backbone) {
    fewshot_options *options = options_from("%s", settings);
    const fewshot_status status = fewshot_backbone_new(architecture, options, backbone);
    fewshot_options_free(options);
    return status;
}

static fewshot_backbone *create(const char *architecture, const char *settings) {
    fewshot_backbone *backbone;
    assert_ok(try_new(architecture, settings, &backbone));
    return backbone;
}

static const fs_weight *weight_named(const fs_model *model, const char *name) {
    for (size_t i = 0; i < model->weight_count; i++)
        if (!strcmp(model->weights[i].name, name))
            return &model->weights[i];
    ck_abort_msg("there is no weight %s", name);
    return NULL;
}

static const struct {
    const char *architecture, *settings;
    size_t width;
} NETWORKS[] = {{"conv4", "image_size=28", 64},
                {"conv4", "", 1600},
                {"resnet12", "channels=8 image_size=32", 64},
                {"resnet18", "channels=8 image_size=32", 64},
                {"resnet34", "channels=4 image_size=32", 32},
                {"resnet50", "channels=4 image_size=32", 128},
                {"vit", "channels=32 blocks=2 image_size=28", 32}};

START_TEST(a_new_network_follows_its_seed_and_survives_saving)
{
    const char *folder = scratch_path("model");
    fewshot_backbone *first = create(NETWORKS[_i].architecture, NETWORKS[_i].settings);
    fewshot_backbone *second = create(NETWORKS[_i].architecture, NETWORKS[_i].settings);
    ck_assert_uint_eq(fewshot_backbone_width(first), NETWORKS[_i].width);
    ck_assert(!fs_backbone_is_findable(first));
    assert_ok(fewshot_backbone_save(second, folder));
    fewshot_backbone *saved = open_with(folder, "");
    assert_same_backbone(first, saved);
    fewshot_backbone_free(first);
    fewshot_backbone_free(second);
    fewshot_backbone_free(saved);
}
END_TEST

static double deviation_of(const fewshot_backbone *backbone, const char *name) {
    const fs_tensor *tensor = &weight_named(fs_backbone_model(backbone), name)->parameter.tensor;
    double sum = 0;
    for (size_t i = 0; i < fs_tensor_count(tensor); i++)
        sum += pow(((const float *)tensor->data)[i], 2);
    return sqrt(sum / (double)fs_tensor_count(tensor));
}

START_TEST(weights_start_as_in_pytorch)
{
    fewshot_backbone *conv4 = create("conv4", ""), *other = create("conv4", "seed=1");
    fewshot_backbone *resnet = create("resnet18", "channels=16");
    fewshot_backbone *vit = create("vit", "channels=64 blocks=1 image_size=16");
    assert_fails(
        fs_identity_match(fewshot_backbone_identity(conv4), fewshot_backbone_identity(other)),
        FEWSHOT_ERROR_MISMATCH, "fingerprint");
    ck_assert_double_eq_tol(deviation_of(conv4, "blocks.1.conv.weight"), sqrt(1. / 3 / 576), 5e-4);
    ck_assert_double_eq(deviation_of(conv4, "blocks.1.bn.running_var"), 1);
    ck_assert_double_eq_tol(
        deviation_of(resnet, "encoder.stages.3.layers.0.layer.0.convolution.weight"),
        sqrt(2. / (128 * 9)), 1e-3);
    ck_assert_double_eq_tol(deviation_of(vit, "encoder.layer.0.output.dense.weight"),
                            sqrt(2. / (64 + 256)), 2e-3);

    /* Row 1 of 4, column 2: the column comes first, and the class token has zeros. */
    const float *positions = weight_named(fs_backbone_model(vit), "embeddings.position_embeddings")
                                 ->parameter.tensor.data;
    const float *patch = positions + (size_t)(1 + 4 + 2) * 64;
    ck_assert_float_eq(positions[16], 0);
    ck_assert_float_eq_tol(patch[8], sinf(0.02f), 1e-6f);
    ck_assert_float_eq_tol(patch[48], cosf(1), 1e-6f);
    fewshot_backbone_free(conv4);
    fewshot_backbone_free(other);
    fewshot_backbone_free(resnet);
    fewshot_backbone_free(vit);
}
END_TEST

START_TEST(impossible_networks_are_refused)
{
    const fewshot_status wrong = FEWSHOT_ERROR_ARGUMENT;
    fewshot_backbone *none;
    assert_fails(try_new("alexnet", "", &none), FEWSHOT_ERROR_UNSUPPORTED, "alexnet");
    assert_fails(try_new("conv4", "image_size=12", &none), wrong, "needs 16");
    assert_fails(try_new("conv4", "pooling=layers", &none), wrong, "pooling");
    assert_fails(try_new("vit", "attention_heads=5", &none), wrong, "attention_heads");
    assert_fails(try_new("vit", "image_size=30", &none), wrong, "patch_size");
    assert_fails(try_new("resnet50", "channels=4096", &none), FEWSHOT_ERROR_LIMIT, "");
    ck_assert_ptr_null(none);
}
END_TEST

START_TEST(a_copy_owns_its_weights_and_knows_their_depth)
{
    fewshot_backbone *original = open_tiny("timm-dinov2", "image_size=48"), *copied;
    fs_model *copy;
    assert_ok(fs_model_copy(fs_backbone_model(original), FS_POOLING_AUTO, &copy));
    for (size_t i = 0; i < copy->weight_count; i++) {
        const fs_tensor *tensor = &copy->weights[i].parameter.tensor;
        ck_assert(tensor->storage == FS_OWNED && tensor->dtype == FS_F32);
    }
    ck_assert_uint_eq(weight_named(copy, "reg_token")->depth, 0);
    ck_assert_uint_eq(weight_named(copy, "blocks.1.ls2.gamma")->depth, 2);
    ck_assert_uint_eq(weight_named(copy, "norm.bias")->depth, 3);
    ck_assert_int_eq(weight_named(copy, "blocks.0.attn.qkv.weight")->role, FS_ROLE_MATRIX);
    ck_assert(!fs_weight_is_learned(weight_named(copy, "pos_embed")));
    assert_ok(fs_backbone_from_model(copy, original, NULL, &copied));
    assert_same_backbone(original, copied);

    /* The folder remembers the image size. */
    assert_ok(fewshot_backbone_save(copied, scratch_path("model")));
    fewshot_backbone *saved = open_with(scratch_path("model"), "");
    assert_same_backbone(original, saved);
    fewshot_backbone_free(original);
    fewshot_backbone_free(copied);
    fewshot_backbone_free(saved);
}
END_TEST

static float score(const fewshot_backbone *backbone, size_t first, size_t second) {
    fewshot_dataset *a = pictures(first, 1), *b = pictures(second, 1);
    float similarity;
    assert_ok(fewshot_backbone_similarity(backbone, a, b, NULL, &similarity, 1));
    fewshot_dataset_free(a);
    fewshot_dataset_free(b);
    return similarity;
}

START_TEST(a_siamese_network_keeps_its_scorer_and_defaults)
{
    const char *folder = scratch_path("model");
    fewshot_backbone *parent = open_tiny("resnet", ""), *siamese;
    fs_model *model;
    assert_ok(fs_model_copy(fs_backbone_model(parent), FS_POOLING_STANDARD, &model));
    assert_ok(fs_model_add_siamese(model));
    ck_assert_uint_eq(model->width, 48);
    *(float *)model->scorer.bias->tensor.data = logf(3);
    assert_ok(fs_tensor_new(&model->defaults.base_mean, FS_F32, FS_SHAPE(model->width)));
    ((float *)model->defaults.base_mean.data)[3] = 7;
    assert_ok(fs_backbone_from_model(model, parent, NULL, &siamese));
    assert_ok(fewshot_backbone_save(siamese, folder));

    fewshot_backbone *saved = open_with(folder, ""), *none;
    assert_same_backbone(siamese, saved);
    ck_assert_float_eq_tol(score(saved, 1, 1), 0.75f, 1e-6f);
    ck_assert_float_lt(score(saved, 0, 1), 0.75f);
    ck_assert_float_eq(score(saved, 0, 1), score(siamese, 1, 0));
    ck_assert_float_eq(((float *)fs_backbone_model(saved)->defaults.base_mean.data)[3], 7);

    assert_ok(fs_model_copy(fs_backbone_model(saved), FS_POOLING_LAYERS, &model));
    ck_assert_ptr_null(model->scorer.weight);
    ck_assert_uint_eq(model->weight_count, fs_backbone_model(parent)->weight_count);
    fs_model_free(model);

    fewshot_options *options = options_from("pooling=layers");
    assert_fails(fewshot_backbone_open(folder, options, &none), FEWSHOT_ERROR_ARGUMENT, "Siamese");
    copy_checkpoint("resnet-early-strides", folder);
    assert_fails(fewshot_backbone_open(folder, NULL, &none), FEWSHOT_ERROR_MISMATCH,
                 "backbone.fewshot");
    fewshot_options_free(options);
    fewshot_backbone_free(parent);
    fewshot_backbone_free(siamese);
    fewshot_backbone_free(saved);
}
END_TEST

/* The first pixel that the decoder predicts, when the image is zero but for one patch. */
static float reconstruct(const fs_plan *plan, const fs_model *model, size_t lit_patch) {
    const size_t side = model->preprocessing.side;
    fs_run *run;
    assert_ok(fs_run_acquire(plan, 1, &run));
    memset(fs_run_input(run), 0, side * side * 3 * sizeof(float));
    fs_run_input(run)[(lit_patch / 4 * side + lit_patch % 4) * 8 * 3] = 1;
    for (size_t row = 0; row < fs_model_leading_tokens(model) + fs_model_patches(model); row++)
        fs_run_order(run)[row] = (uint32_t)row;
    const float pixel = fs_run_forward(run)[fs_model_leading_tokens(model) * 8 * 8 * 3];
    fs_run_release(run);
    return pixel;
}

START_TEST(the_masked_encoder_sees_only_visible_patches)
{
    fewshot_backbone *backbone = open_tiny(_i ? "timm-dinov2" : "vit", "");
    fs_model *model, *encoder;
    assert_ok(fs_model_copy(fs_backbone_model(backbone), FS_POOLING_PATCHES, &model));
    assert_ok(fs_model_add_decoder(model, 1));
    fs_graph graph;
    fs_plan *plan;
    assert_ok(fs_model_build_masked(model, 4, &graph));
    ck_assert_uint_eq(fs_shape_count(fs_graph_shape(&graph, graph.count - 1)),
                      (fs_model_leading_tokens(model) + 16) * 8 * 8 * 3);
    assert_ok(fs_plan_inference(&graph, FS_PRECISION_FP32, NULL, &plan));
    ck_assert_float_eq(reconstruct(plan, model, 4), reconstruct(plan, model, 15));
    ck_assert_float_ne(reconstruct(plan, model, 3), reconstruct(plan, model, 15));

    assert_ok(fs_model_copy(model, FS_POOLING_AUTO, &encoder));
    ck_assert_uint_eq(encoder->weight_count, fs_backbone_model(backbone)->weight_count);
    fs_plan_free(plan);
    fs_graph_free(&graph);
    fs_model_free(model);
    fs_model_free(encoder);
    fewshot_backbone_free(backbone);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_new_network_follows_its_seed_and_survives_saving, 0,
                        FS_COUNT(NETWORKS));
    tcase_add_test(tests, weights_start_as_in_pytorch);
    tcase_add_test(tests, impossible_networks_are_refused);
    tcase_add_test(tests, a_copy_owns_its_weights_and_knows_their_depth);
    tcase_add_test(tests, a_siamese_network_keeps_its_scorer_and_defaults);
    tcase_add_loop_test(tests, the_masked_encoder_sees_only_visible_patches, 0, 2);
}
