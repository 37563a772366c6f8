// What lanes.py is to the processor: a thread bounds one cell, and a warp is a block of lanes.
// The compiler is given DIMS. Each operation is one of IEEE 754; a product and a sum may fuse.

#define DEVICE __device__ inline
#define INFINITE __longlong_as_double(0x7ff0000000000000)
using Int = int;
constexpr Int WIDTH = 32;

template <class T, Int STRIDE = 1> struct Sequence {
    T *start;
    Int length;
    DEVICE T &operator[](Int k) const { return start[k * STRIDE]; }
    DEVICE Sequence operator+(Int k) const { return {start + k * STRIDE, length - k}; }
};
template <Int COUNT> struct Tuple { double at[COUNT]; };

DEVICE Int len(auto sequence) { return sequence.length; }
DEVICE Int least(auto a, auto b) { return {a < b ? a : b}; }
DEVICE Int most(auto a, auto b) { return {a > b ? a : b}; }
DEVICE double where(bool test, double a, double b) { return test ? a : b; }
// NaN if either is, as in NumPy.
DEVICE double maximum(double a, double b) { return a > b || a != a ? a : b; }
DEVICE double minimum(double a, double b) { return a < b || a != a ? a : b; }
DEVICE double two_to(double exponent) { return ldexp(1.0, Int(exponent)); }

// THE CORE

// A thread's rows of an array of shape (blocks, rows, WIDTH).
DEVICE Sequence<double, WIDTH> rows(double *array, Int count) {
    return {array + (long long)blockIdx.x * count * WIDTH + threadIdx.x, count};
}

extern "C" __global__ void __launch_bounds__(WIDTH) bound(
    const Int (*steps)[7], const Int *terms, const double *weights, const Int *outputs,
    double *cells, double *report, double *work,
    Int step_count, Int term_count, Int output_count,
    Int cell_rows, Int report_rows, Int work_rows, Int traces_start
) {
    const Int *halves[] = {terms, terms + term_count};
    machine_bound_block(
        Sequence<const Int[7]>{steps, step_count}, halves, weights,
        Sequence<const Int>{outputs, output_count}, DIMS,
        rows(cells, cell_rows), rows(report, report_rows), rows(work, work_rows), traces_start
    );
}
