/* The command line: which commands and flags there are, and what was given. */
#pragma once

#include <fewshot.h>
#include <stdbool.h>

typedef enum flag_id {
    FLAG_OUTPUT,
    FLAG_METHOD,
    FLAG_CALIBRATOR,
    FLAG_UNLABELLED,
    FLAG_BUNDLE,
    FLAG_LABEL,
    FLAG_EXAMPLE,
    FLAG_WAYS,
    FLAG_SHOTS,
    FLAG_QUERIES,
    FLAG_EPISODES,
    FLAG_OBJECTIVE,
    FLAG_ARCH,
    FLAG_VALIDATION,
    FLAG_RESUME,
    FLAG_TOP,
    FLAG_EXAMPLES,
    FLAG_OPTIONS,
    FLAG_JSON,
    FLAG_CSV,
    FLAG_REPORT,
    FLAG_SKIP_BROKEN,
    FLAG_BACKBONE,
    FLAG_PRECISION,
    FLAG_GEMM,
    FLAG_THREADS,
    FLAG_SEED,
    FLAG_SET,
    FLAG_HELP,
    FLAG_COUNT
} flag_id;

#define WITH(name) (1u << FLAG_##name)
_Static_assert(FLAG_COUNT < 32, "a set of flags is an unsigned");

typedef struct flag_info {
    const char *name;
    char letter;        /* or 0 */
    const char *value;  /* its placeholder, or NULL for a switch */
    const char *option; /* the library's option that it sets, or NULL */
    const char *help;   /* NULL takes the option's description */
} flag_info;

extern const flag_info flag_table[FLAG_COUNT];

/* The flag that sets an option of the library, or FLAG_COUNT. */
flag_id flag_of_option(const char *name);

struct cli_job;

typedef struct command_info {
    const char *name;
    bool (*run)(struct cli_job *job);
    const char *forms[3]; /* what may follow the name */
    const char *summary;
    size_t fewest, most; /* operands */
    unsigned flags, required;
    const char *groups; /* of the options that --set reaches, with spaces between */
} command_info;

extern const command_info command_table[]; /* ends with a NULL name */

typedef struct command_line {
    const command_info *command;
    const char **operands;
    size_t count;
    const char *flags[FLAG_COUNT]; /* the value, "true" for a switch, NULL if not given */
    const char *backbone_option;   /* a KEY=VALUE that shapes an embedding, or NULL */
} command_line;

/* Parses the words after the command's name, which is words[0], and sets what they say in
 * `options`. Free `parsed->operands` whether it succeeds or not. */
bool parse_arguments(const command_info *command, int count, char **words, command_line *parsed,
                     fewshot_options *options);

/* Fails as a usage error if both flags were given. */
bool check_exclusive(const command_line *arguments, flag_id first, flag_id second);

/* Fails as a usage error that shows the forms of the command. */
bool refuse_operands(const command_info *command);
