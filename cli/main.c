/* fewshot: the command. It uses the library through the public header only. */
#include <pwd.h>
#include <string.h>
#include <unistd.h>

#include "commands/commands.h"
#include "help.h"
#include "support/console.h"

#define ALWAYS WITH(HELP)
#define COMPUTING (ALWAYS | WITH(GEMM) | WITH(THREADS) | WITH(SEED) | WITH(SET))
#define EMBEDDING (COMPUTING | WITH(BACKBONE) | WITH(PRECISION))
#define EPISODIC (WITH(WAYS) | WITH(SHOTS) | WITH(QUERIES) | WITH(EPISODES))
#define LEARNING (EMBEDDING | WITH(SKIP_BROKEN))

const command_info command_table[] = {
    {.name = "fit",
     .run = run_fit,
     .forms = {"DATA -o MODEL"},
     .summary = "Learn a classifier from labelled examples",
     .fewest = 1,
     .most = 1,
     .flags = LEARNING | WITH(OUTPUT) | WITH(METHOD) | WITH(CALIBRATOR) | WITH(UNLABELLED) |
              WITH(BUNDLE),
     .required = WITH(OUTPUT),
     .groups = "runtime backbone method training"},
    {.name = "predict",
     .run = run_predict,
     .forms = {"MODEL IMAGE|FOLDER|NPZ..."},
     .summary = "Classify images",
     .fewest = 2,
     .most = SIZE_MAX,
     .flags = EMBEDDING | WITH(TOP) | WITH(JSON) | WITH(CSV) | WITH(REPORT),
     .groups = "runtime"},
    {.name = "add",
     .run = run_add,
     .forms = {"MODEL DATA", "MODEL --label LABEL IMAGE..."},
     .summary = "Teach a classifier more examples or classes",
     .fewest = 2,
     .most = SIZE_MAX,
     .flags = LEARNING | WITH(LABEL),
     .groups = "runtime"},
    {.name = "remove",
     .run = run_remove,
     .forms = {"MODEL LABEL", "MODEL --example ID"},
     .summary = "Make a classifier forget a class or one example",
     .fewest = 1,
     .most = 2,
     .flags = COMPUTING | WITH(BACKBONE) | WITH(EXAMPLE),
     .groups = "runtime"},
    {.name = "rename",
     .run = run_rename,
     .forms = {"MODEL OLD NEW"},
     .summary = "Rename a class, or join it to another",
     .fewest = 3,
     .most = 3,
     .flags = COMPUTING | WITH(BACKBONE),
     .groups = "runtime"},
    {.name = "embed",
     .run = run_embed,
     .forms = {"DATA -o FILE.npz"},
     .summary = "Save the embeddings of images",
     .fewest = 1,
     .most = 1,
     .flags = EMBEDDING | WITH(OUTPUT),
     .required = WITH(OUTPUT),
     .groups = "runtime backbone"},
    {.name = "evaluate",
     .run = run_evaluate,
     .forms = {"DATA [--method M,M...]", "DATA --ways N --shots K [--method M,M...]", "MODEL DATA"},
     .summary = "Measure accuracy by cross-validation, on episodes or on a test set",
     .fewest = 1,
     .most = 2,
     .flags = LEARNING | WITH(METHOD) | WITH(CALIBRATOR) | EPISODIC | WITH(JSON) | WITH(REPORT),
     .groups = "runtime backbone method evaluation"},
    {.name = "calibrate",
     .run = run_calibrate,
     .forms = {"DATA -o FILE"},
     .summary = "Gather base-class statistics for Distribution Calibration",
     .fewest = 1,
     .most = 1,
     .flags = LEARNING | WITH(OUTPUT),
     .required = WITH(OUTPUT),
     .groups = "runtime backbone method"},
    {.name = "train",
     .run = run_train,
     .forms = {"DATA -o FOLDER --objective O"},
     .summary = "Train a backbone on base classes",
     .fewest = 1,
     .most = 1,
     .flags = LEARNING | WITH(OUTPUT) | WITH(OBJECTIVE) | WITH(ARCH) | WITH(VALIDATION) |
              WITH(RESUME) | EPISODIC,
     .required = WITH(OUTPUT) | WITH(OBJECTIVE),
     .groups = "runtime backbone training"},
    {.name = "pull",
     .run = run_pull,
     .forms = {"NAME[@REVISION]"},
     .summary = "Download a backbone into the Hugging Face cache",
     .fewest = 1,
     .most = 1,
     .flags = ALWAYS},
    {.name = "info",
     .run = run_info,
     .forms = {"[FILE]"},
     .summary = "Describe a saved file, or this build",
     .most = 1,
     .flags = ALWAYS | WITH(EXAMPLES) | WITH(OPTIONS) | WITH(JSON)},
    {0},
};

static const command_info *find_command(const char *name) {
    for (const command_info *command = command_table; command->name; command++)
        if (!strcmp(command->name, name))
            return command;
    say_usage("there is no command \"%s\"; see fewshot --help", name);
    return NULL;
}

static bool run_command(const command_info *command, int count, char **words) {
    cli_job job;
    const bool succeeded =
        job_start(&job) && parse_arguments(command, count, words, &job.arguments, job.options) &&
        (job.arguments.flags[FLAG_HELP] ? print_help(command) : command->run(&job));
    if (!succeeded && job.broken_images && command->flags & WITH(SKIP_BROKEN) &&
        !job.arguments.flags[FLAG_SKIP_BROKEN])
        say("nothing was written; --skip-broken goes on without such images");
    job_finish(&job);
    return succeeded;
}

static bool run(int count, char **words) {
    if (count < 1) {
        print_overview(stderr);
        return fail_usage("a command is needed");
    }
    if (!strcmp(words[0], "--version"))
        return printf("fewshot %s\n", fewshot_version()) > 0;
    const bool help =
        !strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help");
    if (help && count == 1) {
        print_overview(stdout);
        return true;
    }
    const command_info *command = find_command(words[help]);
    return command && (help ? print_help(command) : run_command(command, count, words));
}

/* A service may start without HOME, below which the library looks for what the command fetches. */
static void ensure_home(void) {
    const char *home = getenv("HOME");
    const struct passwd *user = home && *home ? NULL : getpwuid(getuid());
    if (user)
        setenv("HOME", user->pw_dir, true);
}

int main(int count, char **words) {
    console_start();
    ensure_home();
    return console_finish(run(count - 1, words + 1));
}
