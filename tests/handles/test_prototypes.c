#include <math.h>

#include "base/text.h"
#include "samples.h"

static void add_one(fewshot_prototypes *set, float value, const char *label, const char *source) {
    assert_ok(fewshot_prototypes_add(set, (float[]){value, 1}, 1, 2, &label, &source, NULL));
}

static fewshot_prototypes *empty_set(void) {
    fewshot_prototypes *set;
    assert_ok(fewshot_prototypes_new(2, NULL, &set));
    return set;
}

/* "id:label:first value" for each example, then each label. */
static void assert_contents(const fewshot_prototypes *set, const char *expected) {
    char text[512] = "";
    for (size_t i = 0; i < fewshot_prototypes_example_count(set); i++) {
        uint64_t id;
        size_t class_index;
        const float *embedding;
        assert_ok(fewshot_prototypes_example(set, i, &id, &class_index, NULL, &embedding));
        fs_format(strchr(text, 0), 32, "%d:%s:%g ", (int)id,
                  fewshot_prototypes_label(set, class_index), *embedding);
    }
    for (size_t c = 0; fewshot_prototypes_label(set, c); c++)
        fs_format(strchr(text, 0), 32, "/%s", fewshot_prototypes_label(set, c));
    ck_assert_str_eq(text, expected);
}

START_TEST(edits_keep_ids_and_the_order_of_labels)
{
    fewshot_prototypes *set = empty_set();
    add_one(set, 1, "10", NULL);
    add_one(set, 2, "b", NULL);
    add_one(set, 3, "2", NULL);
    add_one(set, 4, "b", NULL);
    assert_contents(set, "0:10:1 1:b:2 2:2:3 3:b:4 /2/10/b");
    assert_ok(fewshot_prototypes_remove_example(set, 3));
    add_one(set, 5, "a", NULL);
    assert_contents(set, "0:10:1 1:b:2 2:2:3 4:a:5 /2/10/a/b");
    assert_ok(fewshot_prototypes_rename(set, "2", "z"));
    assert_ok(fewshot_prototypes_rename(set, "a", "10"));
    assert_contents(set, "0:10:1 1:b:2 2:z:3 4:10:5 /10/b/z");
    assert_ok(fewshot_prototypes_remove_class(set, "10"));
    assert_ok(fewshot_prototypes_remove_example(set, 1));
    assert_contents(set, "2:z:3 /z");
    assert_fails(fewshot_prototypes_remove_example(set, 1), FEWSHOT_ERROR_NOT_FOUND, "id 1");
    assert_fails(fewshot_prototypes_remove_class(set, "b"), FEWSHOT_ERROR_NOT_FOUND, "\"b\"");
    assert_fails(fewshot_prototypes_rename(set, "z", ""), FEWSHOT_ERROR_ARGUMENT, "empty");
    fewshot_prototypes_free(set);
}
END_TEST

START_TEST(a_clone_is_shared_until_either_changes)
{
    fewshot_prototypes *set = empty_set(), *clone;
    add_one(set, 1, "a", NULL);
    assert_ok(fewshot_prototypes_clone(set, &clone));
    ck_assert_ptr_eq(fewshot_prototypes_label(set, 0), fewshot_prototypes_label(clone, 0));
    add_one(set, 2, "b", NULL);
    add_one(clone, 3, "c", NULL);
    assert_contents(set, "0:a:1 1:b:2 /a/b");
    fewshot_prototypes_free(set);
    assert_contents(clone, "0:a:1 1:c:3 /a/c");
    fewshot_prototypes_free(clone);
}
END_TEST

START_TEST(arguments_may_come_from_the_set_itself)
{
    fewshot_prototypes *set = empty_set();
    add_one(set, 1, "a", "first");
    const char *label = fewshot_prototypes_label(set, 0), *source;
    const float *embedding;
    assert_ok(fewshot_prototypes_example(set, 0, NULL, NULL, &source, &embedding));
    assert_ok(fewshot_prototypes_add(set, embedding, 1, 2, &label, &source, NULL));
    assert_ok(fewshot_prototypes_merge(set, set));
    label = fewshot_prototypes_label(set, 0);
    assert_ok(fewshot_prototypes_rename(set, label, label));
    assert_contents(set, "0:a:1 1:a:1 2:a:1 3:a:1 /a");
    assert_ok(fewshot_prototypes_example(set, 3, NULL, NULL, &source, NULL));
    ck_assert_str_eq(source, "first");
    assert_ok(fewshot_prototypes_remove_class(set, fewshot_prototypes_label(set, 0)));
    assert_contents(set, "");
    fewshot_prototypes_free(set);
}
END_TEST

START_TEST(one_bad_row_refuses_them_all)
{
    fewshot_prototypes *set = empty_set();
    const float finite[] = {1, 2, 3, 4};
    const char *good[] = {"a", "b"};
    assert_fails(fewshot_prototypes_add(set, (float[]){1, 2, 3, NAN}, 2, 2, good, NULL, NULL),
                 FEWSHOT_ERROR_NUMERIC, "embedding 1 has NaN in column 1");
    assert_fails(fewshot_prototypes_add(set, finite, 1, 4, good, NULL, NULL),
                 FEWSHOT_ERROR_MISMATCH, "width is 4");
    const char *bad[] = {NULL, "", "M\xF6we"};
    for (size_t i = 0; i < FS_COUNT(bad); i++)
        assert_fails(
            fewshot_prototypes_add(set, finite, 2, 2, (const char *[]){"a", bad[i]}, NULL, NULL),
            FEWSHOT_ERROR_ARGUMENT, "example 1");
    assert_contents(set, "");
    fewshot_prototypes_free(set);
}
END_TEST

START_TEST(classifying_is_the_softmax_of_cosines_to_the_means)
{
    fewshot_prototypes *set = empty_set();
    float means[4], probabilities[2];
    const float query[] = {3, 4};
    assert_fails(fewshot_prototypes_classify(set, query, 1, 2, NULL, probabilities, 2),
                 FEWSHOT_ERROR_ARGUMENT, "no examples");
    add_one(set, -1, "a", NULL);
    add_one(set, 1, "a", NULL);
    add_one(set, 1, "b", NULL);
    assert_ok(fewshot_prototypes_means(set, means, 4));
    ck_assert(relative_error(means, (float[]){0, 1, 1, 1}, 4) == 0);
    assert_ok(fewshot_prototypes_classify(set, query, 1, 2, NULL, probabilities, 2));
    ck_assert_double_eq_tol(probabilities[0], 1 / (1 + exp(10 * (1.4 / sqrt(2) - 0.8))), 1e-5);
    fewshot_prototypes_free(set);
}
END_TEST

START_TEST(any_text_survives_a_file)
{
    const char *labels[] = {"<b>x</b>", "Möwe", "a \"b\", c", "two\nlines", "고양이"};
    const char *path = scratch_path("set"), *source;
    fewshot_prototypes *set = empty_set(), *loaded;
    for (size_t i = 0; i < FS_COUNT(labels); i++)
        add_one(set, 1, labels[i], i ? NULL : "M\xF6we.jpg");
    assert_ok(fewshot_prototypes_save(set, path));
    assert_ok(fewshot_prototypes_load(path, &loaded));
    char *text;
    assert_ok(fewshot_describe_file(path, &text));
    json_t *description = parsed(text);
    for (size_t i = 0; i < FS_COUNT(labels); i++) {
        json_t *entry = json_array_get(json_object_get(description, "classes"), i);
        ck_assert_str_eq(json_string_value(json_object_get(entry, "label")), labels[i]);
        ck_assert_str_eq(fewshot_prototypes_label(loaded, i), labels[i]);
        assert_ok(fewshot_prototypes_example(loaded, i, NULL, NULL, &source, NULL));
        ck_assert_pstr_eq(source, i ? NULL : "M\xF6we.jpg");
    }
    json_decref(description);
    fewshot_prototypes_free(loaded);
    fewshot_prototypes_free(set);
}
END_TEST

START_TEST(identities_are_checked)
{
    fewshot_backbone *backbone = tiny_backbone(1), *other = tiny_backbone(2);
    const char *identity = fewshot_backbone_identity(backbone);
    fewshot_prototypes *own, *external;
    fewshot_dataset *images = squares(0, 3);
    assert_fails(fewshot_prototypes_new(3, identity, &own), FEWSHOT_ERROR_MISMATCH, "not 3");
    assert_fails(fewshot_prototypes_new(3, "{}", &own), FEWSHOT_ERROR_ARGUMENT, "fingerprint");
    assert_fails(fewshot_prototypes_new(3, "dinov2", &own), FEWSHOT_ERROR_FORMAT, "identity");
    assert_ok(fewshot_prototypes_new(WIDTH, identity, &own));
    assert_ok(fewshot_prototypes_new(WIDTH, "{\"name\": \"external\"}", &external));
    ck_assert_str_eq(fewshot_prototypes_identity(own), identity);
    ck_assert_ptr_null(fewshot_prototypes_identity(external));
    assert_fails(fewshot_prototypes_merge(own, external), FEWSHOT_ERROR_MISMATCH, "external");
    assert_fails(fewshot_prototypes_add_images(external, backbone, images, NULL),
                 FEWSHOT_ERROR_MISMATCH, "external");
    assert_fails(fewshot_prototypes_add_images(own, other, images, NULL), FEWSHOT_ERROR_MISMATCH,
                 "vit");
    assert_ok(fewshot_dataset_add_encoded(images, "x", 1, "nameless.jpg", NULL, NULL));
    assert_fails(fewshot_prototypes_add_images(own, backbone, images, NULL), FEWSHOT_ERROR_ARGUMENT,
                 "nameless.jpg");
    fewshot_dataset_free(images);
    fewshot_prototypes_free(external);
    fewshot_prototypes_free(own);
    fewshot_backbone_free(other);
    fewshot_backbone_free(backbone);
}
END_TEST

/* However the same examples arrive, and through whatever files, they make the same set. */
START_TEST(merging_equals_adding_and_loading_undoes_saving)
{
    fs_random random = fs_random_stream(_i, 0);
    points *all = points_new(1 + fs_random_below(&random, 40), 1 + _i % 5, 1, _i);
    fewshot_prototypes *whole = set_of(all, 0, all->count), *pieces = set_of(all, 0, 0);
    for (size_t first = 0, count; first < all->count; first += count) {
        count = fs_random_below(&random, fs_min(all->count - first, 9) + 1);
        fewshot_prototypes *piece = set_of(all, first, count);
        assert_ok(fewshot_prototypes_merge(pieces, piece));
        fewshot_prototypes_free(piece);
        void *bytes;
        size_t size;
        assert_ok(fewshot_prototypes_save_bytes(pieces, &bytes, &size));
        fewshot_prototypes_free(pieces);
        char *unaligned = fs_alloc(size + 1, 1);
        assert_ok(fewshot_prototypes_load_bytes(memcpy(unaligned + 1, bytes, size), size, &pieces));
        free(unaligned);
        fewshot_free(bytes);
    }
    ck_assert_uint_eq(set_hash(pieces), set_hash(whole));
    fewshot_prototypes_free(pieces);
    fewshot_prototypes_free(whole);
    free(all);
}
END_TEST

void add_tests(TCase *tests) {
    tcase_add_test(tests, edits_keep_ids_and_the_order_of_labels);
    tcase_add_test(tests, a_clone_is_shared_until_either_changes);
    tcase_add_test(tests, arguments_may_come_from_the_set_itself);
    tcase_add_test(tests, one_bad_row_refuses_them_all);
    tcase_add_test(tests, classifying_is_the_softmax_of_cosines_to_the_means);
    tcase_add_test(tests, any_text_survives_a_file);
    tcase_add_test(tests, identities_are_checked);
    tcase_add_loop_test(tests, merging_equals_adding_and_loading_undoes_saving, 0, 20);
}
