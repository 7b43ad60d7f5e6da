# The table of formulas. The driver finds a row by its name, and the engine calls that row's forms.
# Needs samples, careful, cross_entropy, log_loss, log_loss_total, log_loss_gradient, entropy, kl, js,
# divergence_gradient, unscaled, comparison, evaluation, binary, binary_total, binary_gradient, temperature_slope,
# binary_kl, loglik, listed, listed_kl, selection, normal, clipped.
from libc.string cimport strcmp

cdef enum:
    ELEMENTS = 0
    ROWS = 1
    LABELS = 2  # the first argument is a label for each sample
    BY_PRODUCTS_TOO = 4

cdef const char* formula_names[MOST_FORMULAS]
cdef int formula_traits[MOST_FORMULAS]
cdef int formula_count = 0


cdef int add_formula(
    const char* name, int traits, VectorForm vector, CarefulForm careful,
    Shortcut shortcut=NULL, VectorForm gradient=NULL,
) except -1:
    global formula_count
    if formula_count == MOST_FORMULAS:
        raise ImportError("the table of formulas is full; raise MOST_FORMULAS")
    formula_names[formula_count], formula_traits[formula_count] = name, traits
    forms[formula_count] = Forms(vector, careful, shortcut, gradient)
    formula_count += 1
    return 0


cdef Formula formula_named(const char* name) noexcept nogil:
    cdef int row, traits
    cdef bint has_gradient
    for row in range(formula_count):
        if strcmp(formula_names[row], name) == 0:
            traits, has_gradient = formula_traits[row], forms[row].gradient != NULL
            return Formula(row, traits & ROWS != 0, traits & LABELS != 0, traits & BY_PRODUCTS_TOO != 0, has_gradient)
    return Formula(-1, False, False, False, False)


# Shared by several formulas.
include "careful.pxi"
include "careful_divergence.pxi"
include "rows.pxi"
include "pairs.pxi"
include "divergence.pxi"

include "cross_entropy.pxi"
add_formula("cross_entropy", ROWS, cross_entropy, careful_cross_entropy, NULL, cross_entropy_gradient)

include "log_loss.pxi"
include "log_loss_total.pxi"
include "log_loss_gradient.pxi"
add_formula("log_loss", ROWS | LABELS, label_log_loss, careful_log_loss, total_label_log_loss, label_log_loss_gradient)
add_formula("smoothed", ROWS | LABELS, smoothed_log_loss, careful_smoothed_log_loss, NULL, smoothed_log_loss_gradient)

include "entropy.pxi"
add_formula("entropy", ROWS, entropy, careful_entropy)

include "kl.pxi"
add_formula("kl_divergence", ROWS, kl_divergence, careful_kl, NULL, kl_gradient)

include "js.pxi"
add_formula("js_divergence", ROWS, js_divergence, careful_js, NULL, js_gradient)

# The gradients of cross-entropy, KL and JS.
include "difference_gradient.pxi"
include "expectation_gradient.pxi"
include "divergence_gradient.pxi"

include "unscaled.pxi"
add_formula("unscaled", ROWS, unscaled_cross_entropy, careful_unscaled_cross_entropy, NULL, unscaled_cross_entropy)

include "comparison.pxi"
add_formula("comparison", ROWS | BY_PRODUCTS_TOO, compare_rows, careful_kl)

include "evaluation.pxi"
add_formula("evaluation", ROWS | LABELS | BY_PRODUCTS_TOO, evaluate_rows, careful_log_loss)

include "binary.pxi"
include "binary_total.pxi"
include "binary_gradient.pxi"
add_formula("binary_log_loss", ELEMENTS | LABELS, binary_log_loss, always_bad, total_binary_log_loss, binary_gradient)
add_formula("weighted_binary", ELEMENTS | LABELS, weighted_binary_log_loss, always_bad, NULL, binary_gradient)
add_formula("weight", ELEMENTS, cost_nothing, always_bad)

include "temperature_slope.pxi"
add_formula("label_temperature", ROWS | LABELS, label_temperature_slope, careful_temperature_slope)
add_formula("soft_temperature", ROWS, soft_temperature_slope, careful_temperature_slope)
add_formula("binary_temperature", ELEMENTS | LABELS, binary_temperature_slope, always_bad)

include "binary_kl.pxi"
add_formula("binary_kl_divergence", ELEMENTS, binary_kl_divergence, careful_kl)

include "loglik.pxi"
add_formula("loglik", ELEMENTS, loglik_loss, always_bad)

include "listed.pxi"
add_formula("listed", ROWS, merge_unlisted, always_bad)

include "listed_kl.pxi"
add_formula("listed_kl", ROWS, listed_kl_divergence, always_bad, NULL, listed_kl_divergence)

include "selection.pxi"
add_formula("selection", ROWS, select_and_merge, always_bad)

include "normal.pxi"
add_formula("normal_log_loss", ELEMENTS, normal_log_loss, careful_normal_log_loss)
add_formula("normal_kl_divergence", ELEMENTS, normal_kl_divergence, careful_normal_kl)

include "clipped.pxi"
add_formula("clipped_binary", ELEMENTS | LABELS, clipped_binary_log_loss, always_bad)
add_formula("clipped_labels", ROWS | LABELS, clipped_label_log_loss, always_bad)
add_formula("clipped_indicators", ROWS, clipped_indicator_log_loss, always_bad)
