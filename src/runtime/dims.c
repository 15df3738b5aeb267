#include "runtime/dims.h"

#include <inttypes.h>

#include "base/checked.h"

tare_dim_values tare_dim_values_lay_out(tare_layout *layout, const tare_abi_program *program) {
    tare_dim_values dims = {.program = program};
    dims.now = TARE_TAKE(layout, int64_t, program->dim_count);
    dims.least = TARE_TAKE(layout, int64_t, program->dim_count);
    dims.most = TARE_TAKE(layout, int64_t, program->dim_count);
    dims.varying = TARE_TAKE(layout, int32_t, program->dim_count);
    return dims;
}

tare_status tare_refuse_overflow(void) {
    return tare_fail(TARE_INVALID, "the request is too large: a size overflows 64 bits");
}

static bool floor_divide(int64_t left, int64_t right, int64_t *out) {
    if (left == INT64_MIN && right == -1) return false;
    *out = right == 0 ? 0 : left / right - (left % right != 0 && (left < 0) != (right < 0));
    return true;
}

static bool combine(int32_t op, int64_t left, int64_t right, int64_t *out) {
    switch (op) {
    case TARE_ABI_DIM_ADD: return tare_checked_add(left, right, out);
    case TARE_ABI_DIM_MULTIPLY: return tare_checked_multiply(left, right, out);
    case TARE_ABI_DIM_FLOOR_DIVIDE: return floor_divide(left, right, out);
    case TARE_ABI_DIM_MIN: *out = left < right ? left : right; return true;
    case TARE_ABI_DIM_MAX: *out = left > right ? left : right; return true;
    default: return false;
    }
}

/* Each operation has its extremes at the ends of its operands' ranges, or else, for a division, at a divisor near 0. */
static bool combine_ranges(tare_dim_values *dims, int32_t row) {
    const tare_abi_dim *dim = &dims->program->dims[row];
    const int64_t lefts[] = {dims->least[dim->left], dims->most[dim->left]};
    const int64_t rights[] = {dims->least[dim->right], dims->most[dim->right], -1, 0, 1};
    if (!combine(dim->op, lefts[0], rights[0], &dims->least[row])) return false;
    dims->most[row] = dims->least[row];
    if (lefts[0] == lefts[1] && rights[0] == rights[1]) return true;
    for (size_t i = 0; i < 2 * (sizeof rights / sizeof *rights); i++) {
        int64_t right = rights[i / 2], value = 0;
        if (right < rights[0] || right > rights[1]) continue;
        if (!combine(dim->op, lefts[i % 2], right, &value)) return false;
        if (value < dims->least[row]) dims->least[row] = value;
        if (value > dims->most[row]) dims->most[row] = value;
    }
    return true;
}

static bool find_range(tare_dim_values *dims, int32_t row, const int64_t *symbols) {
    const tare_abi_dim *dim = &dims->program->dims[row];
    switch (dim->op) {
    case TARE_ABI_DIM_CONSTANT: dims->least[row] = dims->most[row] = dim->left; return true;
    case TARE_ABI_DIM_SYMBOL: dims->least[row] = dims->most[row] = symbols[dim->left]; return true;
    case TARE_ABI_DIM_INNER:
        dims->least[row] = 0;
        dims->most[row] = dims->most[dim->right] > 0 ? dims->most[dim->right] : 0;
        return true;
    default: return combine_ranges(dims, row);
    }
}

static tare_status check_guards(const tare_abi_guard *guards, int32_t count, const int64_t *dims) {
    for (int32_t i = 0; i < count; i++) {
        int64_t left = dims[guards[i].left], right = dims[guards[i].right];
        bool equality = guards[i].relation == TARE_ABI_GUARD_EQUAL;
        if (equality ? left == right : left <= right) continue;
        if (equality && left == 0 && right == 1)
            return tare_fail(TARE_INVALID, "%s, which does not hold", guards[i].text);
        return tare_fail(TARE_INVALID, "%s, but %" PRId64 " is %s %" PRId64, guards[i].text, left,
                         equality ? "not" : "more than", right);
    }
    return TARE_OK;
}

tare_status tare_dim_values_start(tare_dim_values *dims, const int64_t *symbols) {
    const tare_abi_program *program = dims->program;
    dims->varying_count = 0;
    for (int32_t row = 0; row < program->dim_count; row++) {
        if (!find_range(dims, row, symbols)) return tare_refuse_overflow();
        dims->now[row] = dims->most[row];
        if (dims->least[row] == dims->most[row] || program->dims[row].op == TARE_ABI_DIM_INNER) continue;
        dims->varying[dims->varying_count++] = row;
    }
    return check_guards(program->guards, program->guard_count, dims->now);
}

static tare_status check_within(const tare_abi_symbol *symbol, int64_t value, int64_t least, int64_t most) {
    if (least <= value && value <= most) return TARE_OK;
    return tare_fail(TARE_INVALID, "%s is %" PRId64 ", and can be at %s %" PRId64, symbol->name, value,
                     value < least ? "least" : "most", value < least ? least : most);
}

tare_status tare_dim_values_bind(tare_dim_values *dims, const tare_abi_control *control, int64_t value) {
    TARE_RETURN_IF_FAILED(check_within(&control->symbol, value, 0, dims->most[control->row]));
    dims->now[control->row] = value;
    for (int32_t i = 0; i < dims->varying_count; i++) {
        int32_t row = dims->varying[i];
        const tare_abi_dim *dim = &dims->program->dims[row];
        /* Its operands are within their ranges, so it cannot overflow. */
        if (row > control->row) combine(dim->op, dims->now[dim->left], dims->now[dim->right], &dims->now[row]);
    }
    TARE_RETURN_IF_FAILED(check_guards(control->guards, control->guard_count, dims->now));
    return check_within(&control->symbol, value, control->symbol.min, control->symbol.max);
}
