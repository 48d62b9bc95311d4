/* The published checkpoint that TEST_CHECKPOINT names, if it is in the hub cache. */
#include <stdio.h>

#include "fixtures.h"
#include "models/checkpoints.h"

enum { MESON_SKIPPED = 77 };

static const char *name;

START_TEST(matches_pytorch)
{
    /* An error of 1e-3 is a cosine above 0.999999, and one of 0.2 a cosine above 0.98. */
    static const struct {
        const char *settings;
        double tolerance;
    } cases[] = {{"embedding=standard precision=fp32 gemm=native", 1e-3},
                 {"embedding=standard gemm=cblas", 1e-3},
                 {"embedding=standard", 0.2}};
    const double error =
        error_against_pytorch(open_with(name, cases[_i].settings), name, "standard", 0);
    ck_assert_msg(error < cases[_i].tolerance, "%s: off by %g", cases[_i].settings, error);
}
END_TEST

START_TEST(is_a_known_checkpoint)
{
    fewshot_backbone *backbone = open_with(name, "");
    char fingerprint[FS_FINGERPRINT_SIZE];
    fs_model_fingerprint(fs_backbone_model(backbone), fingerprint);
    ck_assert_int_ne(fs_checkpoint_precision(fingerprint, FS_PRECISION_FAST),
                     fs_checkpoint_precision("unknown", FS_PRECISION_FAST));
    fewshot_backbone_free(backbone);
}
END_TEST

void add_tests(TCase *tests) {
    name = getenv("TEST_CHECKPOINT");
    fewshot_backbone *backbone;
    if (fewshot_backbone_open(name, NULL, &backbone) == FEWSHOT_ERROR_NOT_FOUND) {
        printf("skipped: %s\n", fewshot_last_error());
        exit(MESON_SKIPPED);
    }
    fewshot_backbone_free(backbone);
    tcase_add_loop_test(tests, matches_pytorch, 0, 3);
    tcase_add_test(tests, is_a_known_checkpoint);
}
