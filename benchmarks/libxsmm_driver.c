/* Adds row-major products into c, cycling through `count` sets of operands. */
#include <libxsmm.h>

#define PRODUCTS(name, real, prefix)                                                          \
    int name(long repeats, long count, int m, int n, int k, real *a, real *b, real *c) {      \
        const real one = 1;                                                                   \
        const int flags = LIBXSMM_GEMM_FLAG_NONE, prefetch = LIBXSMM_GEMM_PREFETCH_NONE;      \
        /* It is column-major, so it forms the transpose. */                                  \
        prefix##mmfunction kernel =                                                           \
            prefix##mmdispatch(n, m, k, NULL, NULL, NULL, &one, &one, &flags, &prefetch);     \
        if (!kernel) return 1;                                                                \
        for (long repeat = 0; repeat < repeats; repeat++)                                     \
            for (long i = 0; i < count; i++) kernel(b + i * k * n, a + i * m * k, c + i * m * n); \
        return 0;                                                                             \
    }

PRODUCTS(float32, float, libxsmm_s)
PRODUCTS(float64, double, libxsmm_d)
