#include "graph/planner.h"

static const fs_operation *const operations[] = {
    [FS_OP_CONV] = &fs_conv_operation,
    [FS_OP_BATCH_NORM] = &fs_affine_operation,
    [FS_OP_LAYER_NORM] = &fs_layer_norm_operation,
    [FS_OP_SCALE] = &fs_affine_operation,
    [FS_OP_ACTIVATE] = &fs_elementwise_operation,
    [FS_OP_ADD] = &fs_elementwise_operation,
    [FS_OP_MAX_POOL] = &fs_max_pool_operation,
    [FS_OP_ATTENTION] = &fs_attention_operation,
    [FS_OP_INSERT] = &fs_rearrange_operation,
    [FS_OP_OFFSET] = &fs_offset_operation,
    [FS_OP_SELECT] = &fs_rearrange_operation,
    [FS_OP_RESTORE] = &fs_rearrange_operation,
    [FS_OP_MEAN] = &fs_mean_operation,
    [FS_OP_NORMALIZE] = &fs_normalize_operation,
    [FS_OP_CONCAT] = &fs_concat_operation,
    [FS_OP_FLATTEN] = &fs_elementwise_operation,
};

fs_precision fs_precision_available(fs_precision wanted, const fewshot_options *options) {
    const fs_number_format format = wanted == FS_PRECISION_BF16 ? FS_FORMAT_BF16 : FS_FORMAT_I8;
    return fs_gemm_select(options, format).tile->format == FS_FORMAT_F32 ? FS_PRECISION_FP32
                                                                         : wanted;
}

/* ---- Steps ---- */

static bool node_trains(const fs_node *node) {
    bool trains = false;
    for (size_t i = 0; i < node->part_count; i++)
        trains |= fs_trains(node->parts[i].weight) || fs_trains(node->parts[i].bias);
    return trains;
}

static void make_steps(fs_plan *plan, const fs_graph *graph, fs_step common, bool training) {
    plan->step_count = graph->count;
    for (size_t i = 0; i < graph->count; i++) {
        fs_step *step = &plan->steps[i];
        *step = common;
        step->node = graph->nodes[i];
        step->operation = operations[step->node.op];
        step->has_gradient = step->trains = training && node_trains(&step->node);
        step->batch_statistics &=
            step->node.op == FS_OP_BATCH_NORM && fs_trains(step->node.parts[0].weight);
        for (size_t k = 0; k < step->node.input_count; k++)
            step->has_gradient |= plan->steps[step->node.inputs[k]].has_gradient;
    }
}

static void prepare_steps(fs_plan *plan) {
    for (size_t i = 1; i < plan->step_count; i++) {
        fs_step *step = &plan->steps[i];
        if (!step->used)
            continue;
        const fs_step *source = &plan->steps[step->node.inputs[0]];
        step->input = source->node.shape;
        step->passes_gradient = source->has_gradient;
        if (step->operation->prepare)
            step->operation->prepare(step);
        const size_t scratch =
            fs_max(step->scratch_size, step->trains ? step->load_scratch_size : 0);
        plan->scratch_size = fs_max(plan->scratch_size, fs_round_up(scratch, FS_CACHE_LINE));
    }
}

/* ---- Frozen weights ---- */

enum { MOST_PARAMETERS = 3 * (2 * FS_MAX_PARTS + 2) };

static size_t list_parameters(const fs_step *step, const fs_parameter *list[MOST_PARAMETERS]) {
    const fs_node *nodes[] = {&step->before, &step->node, &step->after};
    size_t count = 0;
    for (size_t n = 0; n < FS_COUNT(nodes); n++) {
        const fs_node *node = nodes[n];
        for (size_t i = 0; i <= node->part_count; i++) {
            const fs_affine pair =
                i < node->part_count ? node->parts[i] : (fs_affine){node->mean, node->variance};
            if (pair.weight)
                list[count++] = pair.weight;
            if (pair.bias)
                list[count++] = pair.bias;
        }
    }
    return count;
}

static fewshot_status check_finite(const fs_parameter *parameter) {
    float values[256];
    const size_t total = fs_tensor_count(&parameter->tensor);
    for (size_t first = 0; first < total; first += FS_COUNT(values)) {
        const size_t count = fs_min(FS_COUNT(values), total - first);
        fs_tensor_read(&parameter->tensor, first, count, values);
        const size_t at = fs_find_non_finite(values, count);
        if (at != FEWSHOT_NONE)
            return fs_fail(FEWSHOT_ERROR_NUMERIC, "%s holds NaN or infinity at element %zu",
                           parameter->name, first + at);
    }
    return FEWSHOT_OK;
}

static fewshot_status load_step(const fs_step *step, void *constants, fs_workers workers) {
    atomic_bool non_finite = false;
    step->operation->load(&(fs_frame){.step = step,
                                      .kernels = FS_KERNELS_AT(fs_row_kernels, step->gemm.isa),
                                      .workers = workers,
                                      .constants = constants,
                                      .non_finite = &non_finite});
    const fs_parameter *parameters[MOST_PARAMETERS];
    const size_t count = list_parameters(step, parameters);
    for (size_t i = 0; i < count; i++) {
        if (non_finite)
            FS_TRY(check_finite(parameters[i]));
        fs_tensor_drop_pages(&parameters[i]->tensor, 0, fs_tensor_count(&parameters[i]->tensor));
    }
    return FEWSHOT_OK;
}

/* Returns the scratch that loading takes. */
static size_t carve_constants(fs_plan *plan, fs_layout *layout) {
    size_t scratch_size = 0;
    for (size_t i = 0; i < plan->step_count; i++) {
        const fs_step *step = &plan->steps[i];
        if (step->constants_size && !step->trains) {
            plan->constants[i] = fs_carve(layout, step->constants_size, 1);
            scratch_size = fs_max(scratch_size, step->load_scratch_size);
        }
    }
    return fs_round_up(scratch_size, FS_CACHE_LINE);
}

static fewshot_status load_frozen(fs_plan *plan, size_t threads) {
    fs_layout layout = {0};
    fs_workers workers = {.count = threads, .scratch_size = carve_constants(plan, &layout)};
    FS_TRY(fs_layout_allocate(&layout));
    plan->frozen = layout.base;
    carve_constants(plan, &layout);
    workers.scratch = fs_alloc(threads, workers.scratch_size);
    fewshot_status status = workers.scratch ? FEWSHOT_OK : FEWSHOT_ERROR_MEMORY;
    for (size_t i = 0; !status && i < plan->step_count; i++)
        if (plan->constants[i])
            status = load_step(&plan->steps[i], plan->constants[i], workers);
    free(workers.scratch);
    return status;
}

/* ---- Plans ---- */

static fewshot_status build(fs_plan *plan, const fs_graph *graph, fs_step common, bool training,
                            size_t threads) {
    plan->steps = fs_calloc(graph->count, sizeof *plan->steps);
    plan->constants = fs_calloc(graph->count, sizeof *plan->constants);
    if (!plan->steps || !plan->constants)
        return FEWSHOT_ERROR_MEMORY;
    make_steps(plan, graph, common, training);
    FS_TRY(fs_plan_fuse(plan));
    prepare_steps(plan);
    FS_TRY(fs_plan_schedule(plan));
    FS_TRY(fs_plan_place(plan));
    return load_frozen(plan, threads);
}

static fewshot_status make_plan(const fs_graph *graph, fs_training settings, bool training,
                                const fewshot_options *options, fs_plan **plan) {
    *plan = NULL;
    FS_TRY(graph->status);
    fs_plan *made = fs_calloc(1, sizeof *made);
    if (!made)
        return FEWSHOT_ERROR_MEMORY;
    fs_pool_retain();
    const fs_step common = {.batch = settings.batch,
                            .batch_statistics = settings.batch_statistics,
                            .precision = fs_precision_available(settings.precision, options),
                            .gemm = fs_gemm_select(options, FS_FORMAT_F32)};
    const fewshot_status status = build(made, graph, common, training, fs_option_threads(options));
    if (status)
        fs_plan_free(made);
    else
        *plan = made;
    return status;
}

fewshot_status fs_plan_inference(const fs_graph *graph, fs_precision precision,
                                 const fewshot_options *options, fs_plan **plan) {
    return make_plan(graph, (fs_training){.batch = 1, .precision = precision}, false, options,
                     plan);
}

fewshot_status fs_plan_training(const fs_graph *graph, fs_training training,
                                const fewshot_options *options, fs_plan **plan) {
    return make_plan(graph, training, true, options, plan);
}

void fs_plan_free(fs_plan *plan) {
    if (!plan)
        return;
    for (size_t i = 0; i < FS_COUNT(plan->idle_runs); i++)
        free(atomic_load(&plan->idle_runs[i]));
    free(plan->buffers);
    free(plan->calls);
    free(plan->frozen);
    free(plan->constants);
    free(plan->steps);
    free(plan);
    fs_pool_release();
}
