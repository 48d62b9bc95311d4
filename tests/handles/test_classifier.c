#include <math.h>
#include <stdio.h>

#include "base/text.h"
#include "samples.h"

static const char *const methods[] = {
    "auto",       "prototype", "euclidean", "simpleshot", "nearest", "cosine",
    "baseline++", "logistic",  "ridge",     "lda",        "dc",      "baseline",
    "entropy",    "tim",       "alpha-tim", "laplacian",  "bd-cspn", "pt-map"};

/* ---- On embeddings ---- */

/* Even indices take the default recipe and odd ones the published. */
static fewshot_classifier *with_every_ingredient(int index, const fewshot_prototypes *support) {
    char settings[64];
    fs_format(settings, sizeof settings, "method=%s recipe=%s seed=5", methods[index / 2],
              index % 2 ? "published" : "default");
    fewshot_options *options = options_from("%s", settings);
    points *extra = points_new(4, 6, 0.7f, 8);
    fewshot_calibrator *calibrator;
    assert_ok(fewshot_calibrator_new(WIDTH, NULL, options, &calibrator));
    assert_ok(fewshot_calibrator_add(calibrator, extra->rows[0], 24, WIDTH, extra->labels));
    fewshot_finetuner *finetuner = finetuner_with(settings, calibrator);
    fewshot_calibrator_free(calibrator);
    fewshot_classifier *classifier;
    assert_ok(fewshot_finetuner_fit(finetuner, support, extra->rows[0], 8, NULL, &classifier));
    fewshot_finetuner_free(finetuner);
    fewshot_options_free(options);
    free(extra);
    return classifier;
}

START_TEST(a_file_keeps_the_answers_and_the_recipe)
{
    fewshot_prototypes *small = clusters(3, 2, 0.7f, 1), *large = clusters(4, 3, 0.7f, 2);
    fewshot_classifier *first = with_every_ingredient(_i, small), *loaded = reloaded(first);
    ck_assert_uint_eq(answers_on_points(loaded), answers_on_points(first));
    ck_assert_uint_eq(classifier_hash(loaded), classifier_hash(first));

    fewshot_classifier *direct = with_every_ingredient(_i, large);
    fewshot_options *ignored = options_from("method=nearest seed=6");
    assert_ok(fewshot_classifier_refit(loaded, large, ignored));
    ck_assert_uint_eq(answers_on_points(loaded), answers_on_points(direct));
    assert_ok(fewshot_classifier_refit(loaded, small, NULL));
    ck_assert_uint_eq(answers_on_points(loaded), answers_on_points(first));
    fewshot_options_free(ignored);
    fewshot_classifier_free(direct);
    fewshot_classifier_free(loaded);
    fewshot_classifier_free(first);
    fewshot_prototypes_free(large);
    fewshot_prototypes_free(small);
}
END_TEST

START_TEST(the_order_of_examples_does_not_matter)
{
    enum { CLASSES = 12, COUNT = 3 * CLASSES };
    points *all = points_new(CLASSES, 3, 0.8f, _i), *probes = points_new(CLASSES, 1, 0.3f, 50);
    fewshot_prototypes *sets[] = {set_of(all, 0, COUNT), set_of(all, 0, 0)};
    size_t order[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        order[i] = i;
    fs_random random = fs_random_stream(_i, 0);
    fs_random_choose(&random, order, COUNT, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        assert_ok(fewshot_prototypes_add(sets[1], all->rows[order[i]], 1, WIDTH,
                                         &all->labels[order[i]], NULL, NULL));
    float probabilities[2][CLASSES * CLASSES];
    fewshot_prediction predictions[2][CLASSES];
    for (size_t s = 0; s < 2; s++) {
        fewshot_classifier *classifier = fitted(sets[s], "");
        assert_ok(fewshot_classifier_predict_embeddings(classifier, probes->rows[0], CLASSES, WIDTH,
                                                        "external", NULL, predictions[s],
                                                        probabilities[s], CLASSES * CLASSES));
        fewshot_classifier_free(classifier);
        fewshot_prototypes_free(sets[s]);
    }
    ck_assert_double_lt(relative_error(probabilities[1], probabilities[0], CLASSES * CLASSES),
                        2e-3);
    for (size_t c = 0; c < CLASSES; c++) {
        ck_assert_uint_eq(predictions[1][c].class_index, c); /* so "2" comes before "10" */
        ck_assert_uint_eq(order[predictions[1][c].nearest], predictions[0][c].nearest);
        ck_assert_double_eq_tol(predictions[1][c].novelty, predictions[0][c].novelty, 1e-3);
    }
    free(probes);
    free(all);
}
END_TEST

START_TEST(what_does_not_belong_is_refused_by_name)
{
    fewshot_backbone *backbone = tiny_backbone(1);
    fewshot_prototypes *support = clusters(3, 2, 0.5f, 1), *empty = clusters(0, 0, 0, 0);
    fewshot_classifier *external = fitted(support, ""), *none;
    fewshot_dataset *images = squares(0, 3);
    fewshot_prediction predictions[3];
    const uint64_t before = classifier_hash(external);
    assert_fails(fewshot_classifier_predict(external, images, NULL, predictions, 3, NULL, 0),
                 FEWSHOT_ERROR_MISMATCH, "external");
    assert_fails(fewshot_classifier_add_images(external, images, NULL), FEWSHOT_ERROR_MISMATCH,
                 "external");
    assert_fails(fewshot_classifier_refit(external, empty, NULL), FEWSHOT_ERROR_ARGUMENT,
                 "one example");
    assert_fails(fewshot_classifier_predict_embeddings(external, (float[WIDTH]){0}, 1, WIDTH,
                                                       fewshot_backbone_identity(backbone), NULL,
                                                       predictions, NULL, 0),
                 FEWSHOT_ERROR_MISMATCH, "vit");
    ck_assert_uint_eq(classifier_hash(external), before);

    fewshot_calibrator *foreign = base_classes();
    fewshot_finetuner *dc = finetuner_with("method=dc", foreign);
    assert_fails(fewshot_finetuner_fit_images(dc, backbone, images, NULL, NULL, &none),
                 FEWSHOT_ERROR_MISMATCH, "calibrator");
    assert_fails(fewshot_finetuner_fit(dc, support, (float[WIDTH]){INFINITY}, 1, NULL, &none),
                 FEWSHOT_ERROR_NUMERIC, "unlabelled");
    fewshot_finetuner *bare = finetuner_with("method=dc", NULL);
    assert_ok(fewshot_dataset_add_encoded(images, "junk", 4, "never decoded", "red", NULL));
    assert_fails(fewshot_finetuner_fit_images(bare, backbone, images, NULL, NULL, &none),
                 FEWSHOT_ERROR_ARGUMENT, "needs a calibrator");
    fewshot_finetuner_free(bare);
    fewshot_options *transfer = options_from("method=transfer");
    assert_fails(fewshot_finetuner_fit(dc, support, NULL, 0, transfer, &none),
                 FEWSHOT_ERROR_ARGUMENT, "on images");
    fewshot_options_free(transfer);
    fewshot_finetuner_free(dc);
    fewshot_calibrator_free(foreign);
    fewshot_dataset_free(images);
    fewshot_classifier_free(external);
    fewshot_prototypes_free(empty);
    fewshot_prototypes_free(support);
    fewshot_backbone_free(backbone);
}
END_TEST

/* ---- On images ---- */

static void assert_names_squares(const fewshot_classifier *classifier) {
    fewshot_dataset *images = squares(30, 6);
    fewshot_prediction predictions[6];
    assert_ok(fewshot_classifier_predict(classifier, images, NULL, predictions, 6, NULL, 0));
    for (size_t i = 0; i < 6; i++)
        ck_assert_uint_eq(predictions[i].class_index, i % 3);
    fewshot_dataset_free(images);
}

static bool is_bundled(const char *path) {
    char *text;
    assert_ok(fewshot_describe_file(path, &text));
    json_t *description = parsed(text);
    const bool bundled = json_is_true(json_object_get(description, "bundled"));
    json_decref(description);
    return bundled;
}

START_TEST(the_backbone_opens_late_and_must_be_the_same)
{
    const char *home = scratch_path("home"), *away = scratch_path("away"),
               *path = scratch_path("c");
    fewshot_backbone *backbone = saved_backbone(1, home), *own;
    fewshot_classifier *first = fitted_on_squares(backbone, ""), *loaded;
    assert_names_squares(first);
    assert_ok(fewshot_classifier_save(first, path, NULL));
    ck_assert(!is_bundled(path));

    ck_assert(!rename(home, away));
    assert_ok(fewshot_classifier_load(path, NULL, &loaded));
    assert_fails(fewshot_classifier_backbone(loaded, &own), FEWSHOT_ERROR_NOT_FOUND, "home");
    fewshot_backbone_free(saved_backbone(2, home));
    assert_fails(fewshot_classifier_backbone(loaded, &own), FEWSHOT_ERROR_MISMATCH, "home");
    fewshot_backbone_free(saved_backbone(1, home));
    ck_assert_uint_eq(answers_on_squares(loaded), answers_on_squares(first));
    fewshot_classifier_free(loaded);

    fewshot_backbone_free(saved_backbone(2, home));
    fewshot_options *moved = options_from("backbone=%s", away);
    fewshot_options *wrong = options_from("backbone=%s", home);
    assert_fails(fewshot_classifier_load(path, wrong, &loaded), FEWSHOT_ERROR_MISMATCH, "home");
    assert_ok(fewshot_classifier_load(path, moved, &loaded));
    ck_assert_uint_eq(answers_on_squares(loaded), answers_on_squares(first));
    fewshot_options_free(wrong);
    fewshot_options_free(moved);
    fewshot_classifier_free(loaded);
    fewshot_classifier_free(first);
    fewshot_backbone_free(backbone);
}
END_TEST

START_TEST(a_bundle_needs_no_other_file_and_stays_a_bundle)
{
    const char *home = scratch_path("home"), *path = scratch_path("classifier");
    fewshot_backbone *backbone = saved_backbone(1, home);
    fewshot_classifier *first = fitted_on_squares(backbone, ""), *loaded;
    fewshot_options *bundle = options_from("bundle=true");
    assert_ok(fewshot_classifier_save(first, path, bundle));
    ck_assert(!rename(home, scratch_path("away")));
    for (int generation = 0; generation < 2; generation++) {
        assert_ok(fewshot_classifier_load(path, NULL, &loaded));
        assert_ok(fewshot_classifier_save(loaded, path, NULL));
        ck_assert(is_bundled(path));
        ck_assert_uint_eq(answers_on_squares(loaded), answers_on_squares(first));
        fewshot_classifier_free(loaded);
    }
    assert_ok(fewshot_classifier_load(path, NULL, &loaded));
    write_file(path, "overwritten in place", 20);
    ck_assert_uint_eq(answers_on_squares(loaded), answers_on_squares(first));
    fewshot_classifier_free(loaded);
    fewshot_options_free(bundle);
    fewshot_classifier_free(first);
    fewshot_backbone_free(backbone);
}
END_TEST

START_TEST(a_backbone_that_was_never_saved_travels_with_its_embeddings)
{
    fewshot_backbone *backbone = tiny_backbone(1);
    fewshot_dataset *images = squares(0, 9);
    fewshot_prototypes *support;
    assert_ok(fewshot_prototypes_new(WIDTH, fewshot_backbone_identity(backbone), &support));
    assert_ok(fewshot_prototypes_add_images(support, backbone, images, NULL));
    fewshot_backbone_free(backbone);
    fewshot_classifier *first = fitted(support, ""), *loaded = reloaded(first);
    assert_names_squares(loaded);
    fewshot_classifier_free(loaded);
    fewshot_classifier_free(first);
    fewshot_prototypes_free(support);
    fewshot_dataset_free(images);
}
END_TEST

START_TEST(a_bundled_backbone_travels_with_its_embeddings)
{
    fewshot_backbone *backbone = tiny_backbone(1);
    fewshot_classifier *first = fitted_on_squares(backbone, ""), *bundle = reloaded(first);
    if (_i) { /* a saved set has no weights */
        handles copy = {0};
        assert_ok(fewshot_prototypes_save_bytes(fewshot_classifier_prototypes(first), &copy.bytes,
                                                &copy.size));
        assert_ok(fewshot_prototypes_load_bytes(copy.bytes, copy.size, &copy.set));
        assert_ok(fewshot_classifier_refit(bundle, copy.set, NULL));
        handles_clear(&copy);
    }
    fewshot_classifier *second = fitted(fewshot_classifier_prototypes(bundle), "method=ridge");
    fewshot_classifier_free(bundle);
    fewshot_classifier *loaded = reloaded(second);
    assert_names_squares(loaded);
    fewshot_classifier_free(loaded);
    fewshot_classifier_free(second);
    fewshot_classifier_free(first);
    fewshot_backbone_free(backbone);
}
END_TEST

START_TEST(a_tuned_backbone_is_saved_with_its_classifier)
{
    fewshot_backbone *backbone = saved_backbone(1, scratch_path("home"));
    fewshot_classifier *tuned = fitted_on_squares(
        backbone, _i ? "method=transfer recipe=published steps=20" : "method=transfer steps=2");
    fewshot_classifier *loaded = reloaded(tuned);
    assert_names_squares(loaded);
    ck_assert_uint_eq(answers_on_squares(loaded), answers_on_squares(tuned));
    fewshot_dataset *more = squares(9, 3);
    assert_ok(fewshot_classifier_add_images(loaded, more, NULL));
    assert_names_squares(loaded);
    fewshot_dataset_free(more);
    fewshot_classifier_free(loaded);
    fewshot_classifier_free(tuned);
    fewshot_backbone_free(backbone);
}
END_TEST

START_TEST(adding_an_example_and_removing_it_restores_the_answers)
{
    fewshot_backbone *backbone = tiny_backbone(1);
    fewshot_classifier *first = fitted_on_squares(backbone, ""), *clone;
    const uint64_t before = answers_on_squares(first);
    fewshot_dataset *more = squares(9, 1);
    assert_ok(fewshot_classifier_clone(first, &clone));
    assert_ok(fewshot_classifier_add_images(clone, more, NULL));
    ck_assert_uint_ne(answers_on_squares(clone), before);
    ck_assert_uint_eq(answers_on_squares(first), before);

    fewshot_prototypes *edited;
    assert_ok(fewshot_prototypes_clone(fewshot_classifier_prototypes(clone), &edited));
    assert_ok(fewshot_prototypes_remove_example(edited, 9));
    assert_ok(fewshot_classifier_refit(clone, edited, NULL));
    fewshot_prototypes_free(edited);
    assert_ok(fewshot_classifier_refit(clone, fewshot_classifier_prototypes(clone), NULL));
    ck_assert_uint_eq(answers_on_squares(clone), before);
    fewshot_dataset_free(more);
    fewshot_classifier_free(clone);
    fewshot_classifier_free(first);
    fewshot_backbone_free(backbone);
}
END_TEST

START_TEST(skipped_images_leave_the_other_answers_in_place)
{
    enum { SOUND = 900, EVERY = 100, ALL = SOUND + SOUND / EVERY + 1 };
    static fewshot_prediction expected[SOUND], got[ALL];
    static float expected_scores[SOUND][3], scores[ALL][3];
    fewshot_backbone *backbone = tiny_backbone(1);
    fewshot_classifier *classifier = fitted_on_squares(backbone, _i ? "method=bd-cspn" : "");
    fewshot_dataset *sound = squares(0, SOUND), *mixed = squares(0, 0);
    for (size_t first = 0; first <= SOUND; first += EVERY) {
        assert_ok(fewshot_dataset_add_encoded(mixed, "junk", 4, "junk.jpg", "red", NULL));
        add_squares(mixed, first, first < SOUND ? EVERY : 0);
    }
    assert_ok(fewshot_classifier_predict(classifier, sound, NULL, expected, SOUND, *expected_scores,
                                         SOUND * 3));
    assert_fails(fewshot_classifier_predict(classifier, mixed, NULL, got, ALL, NULL, 0),
                 FEWSHOT_ERROR_FORMAT, "junk.jpg");
    fewshot_options *skip = options_from("skip_broken=true");
    assert_ok(fewshot_classifier_predict(classifier, mixed, skip, got, ALL, *scores, ALL * 3));
    for (size_t i = 0, kept = 0; i < ALL; i++) {
        if (i % (EVERY + 1) == 0) {
            ck_assert(got[i].class_index == FEWSHOT_NONE && isnan(scores[i][2]));
            continue;
        }
        ck_assert_uint_eq(got[i].nearest, expected[kept].nearest);
        ck_assert_mem_eq(scores[i], expected_scores[kept], sizeof *scores);
        kept++;
    }
    assert_ok(fewshot_classifier_add_images(classifier, mixed, skip));
    ck_assert_uint_eq(fewshot_prototypes_example_count(fewshot_classifier_prototypes(classifier)),
                      9 + SOUND);
    fewshot_options_free(skip);
    fewshot_dataset_free(mixed);
    fewshot_dataset_free(sound);
    fewshot_classifier_free(classifier);
    fewshot_backbone_free(backbone);
}
END_TEST

START_TEST(a_calibrator_of_images_equals_the_merged_ones_of_its_parts)
{
    fewshot_backbone *backbone = tiny_backbone(1);
    fewshot_dataset *parts[] = {squares(0, 30), squares(0, 11), squares(11, 19)};
    fewshot_calibrator *calibrators[3];
    fewshot_options *skip = options_from("skip_broken=true");
    assert_ok(fewshot_dataset_add_encoded(parts[1], "junk", 4, "junk.jpg", "other", NULL));
    for (size_t i = 0; i < 3; i++) {
        assert_ok(fewshot_calibrator_new(WIDTH, fewshot_backbone_identity(backbone), NULL,
                                         &calibrators[i]));
        assert_ok(fewshot_calibrator_add_images(calibrators[i], backbone, parts[i], skip));
    }
    assert_ok(fewshot_calibrator_merge(calibrators[1], calibrators[2]));
    const uint64_t before = calibrator_hash(calibrators[1]);
    assert_fails(fewshot_calibrator_add_images(calibrators[1], backbone, parts[1], NULL),
                 FEWSHOT_ERROR_FORMAT, "junk.jpg");
    ck_assert_uint_eq(calibrator_hash(calibrators[1]), before);

    enum { DRAWS = 2000 };
    static float drawn[DRAWS * WIDTH];
    float moments[2][2 * WIDTH] = {0};
    for (size_t i = 0; i < 2; i++) {
        assert_ok(fewshot_calibrator_sample(calibrators[i], (float[WIDTH]){1, 2}, WIDTH, DRAWS,
                                            NULL, drawn, FS_COUNT(drawn)));
        for (size_t j = 0; j < FS_COUNT(drawn); j++) {
            moments[i][j % WIDTH] += drawn[j];
            moments[i][WIDTH + j % WIDTH] += drawn[j] * drawn[j];
        }
    }
    ck_assert_double_lt(relative_error(moments[1], moments[0], 2 * WIDTH), 0.05);
    for (size_t i = 0; i < 3; i++) {
        fewshot_calibrator_free(calibrators[i]);
        fewshot_dataset_free(parts[i]);
    }
    fewshot_options_free(skip);
    fewshot_backbone_free(backbone);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_loop_test(tests, a_file_keeps_the_answers_and_the_recipe, 0, 2 * FS_COUNT(methods));
    tcase_add_loop_test(tests, the_order_of_examples_does_not_matter, 0, 5);
    tcase_add_test(tests, what_does_not_belong_is_refused_by_name);
    tcase_add_test(tests, the_backbone_opens_late_and_must_be_the_same);
    tcase_add_test(tests, a_bundle_needs_no_other_file_and_stays_a_bundle);
    tcase_add_test(tests, a_backbone_that_was_never_saved_travels_with_its_embeddings);
    tcase_add_loop_test(tests, a_bundled_backbone_travels_with_its_embeddings, 0, 2);
    tcase_add_loop_test(tests, a_tuned_backbone_is_saved_with_its_classifier, 0, 2);
    tcase_add_test(tests, adding_an_example_and_removing_it_restores_the_answers);
    tcase_add_loop_test(tests, skipped_images_leave_the_other_answers_in_place, 0, 2);
    tcase_add_test(tests, a_calibrator_of_images_equals_the_merged_ones_of_its_parts);
}
