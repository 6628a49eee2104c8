/* Small routines as C programmers write them. Each fills its last argument. */

#include <math.h>
#include <stdint.h>
#include <stdlib.h>

void csr_rows(int n, const int *starts, const int *columns, const double *values, const double *x,
              double *y) {
    for (int i = 0; i < n; i++) {
        double sum = 0;
        for (int k = starts[i]; k < starts[i + 1]; k++) sum += values[k] * x[columns[k]];
        y[i] = sum;
    }
}

void insertion_sort(int n, const int *source, int *a) {
    for (int i = 0; i < n; i++) a[i] = source[i];
    for (int i = 1; i < n; i++) {
        int key = a[i], j = i - 1;
        while (j >= 0 && a[j] > key) {
            a[j + 1] = a[j];
            j--;
        }
        a[j + 1] = key;
    }
}

void unrolled_axpy(int n, float scale, const float *x, float *y) {
    int i;
    for (i = 0; i + 3 < n; i += 4) {
        y[i] += scale * x[i];
        y[i + 1] += scale * x[i + 1];
        y[i + 2] += scale * x[i + 2];
        y[i + 3] += scale * x[i + 3];
    }
    for (; i < n; i++) y[i] += scale * x[i];
}

void unrolled_dot(int n, const double *x, const double *y, double *result) {
    double s0 = 0, s1 = 0, s2 = 0, s3 = 0;
    for (int i = 0; i < n / 4 * 4; i += 4) {
        s0 += x[i] * y[i];
        s1 += x[i + 1] * y[i + 1];
        s2 += x[i + 2] * y[i + 2];
        s3 += x[i + 3] * y[i + 3];
    }
    *result = (s0 + s1) + (s2 + s3);
}

void absolute_differences(int n, const uint8_t *a, const uint8_t *b, int *result) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += abs(a[i] - b[i]);
    *result = sum;
}

void block_matching(int width, int range, const uint8_t *block, const uint8_t *frame, int *costs) {
    for (int dy = 0; dy < range; dy++)
        for (int dx = 0; dx < range; dx++) {
            int sum = 0;
            for (int y = 0; y < 16; y++)
                for (int x = 0; x < 16; x++)
                    sum += abs(block[y * 16 + x] - frame[(y + dy) * width + x + dx]);
            costs[dy * range + dx] = sum;
        }
}

void crc32_bytes(int n, const uint8_t *data, const uint32_t *table, uint32_t *result) {
    uint32_t crc = ~0u;
    while (n--) crc = table[(crc ^ *data++) & 255] ^ (crc >> 8);
    *result = ~crc;
}

void adler32(int n, const uint8_t *data, uint32_t *result) {
    uint32_t a = 1, b = 0;
    for (int i = 0; i < n; i++) {
        a = (a + data[i]) % 65521;
        b = (b + a) % 65521;
    }
    *result = b << 16 | a;
}

void run_lengths(int n, const uint8_t *data, uint8_t *out) {
    int k = 0;
    for (int i = 0; i < n;) {
        int run = 1;
        while (i + run < n && run < 255 && data[i + run] == data[i]) run++;
        out[k++] = run;
        out[k++] = data[i];
        i += run;
    }
}

void base64(int n, const uint8_t *data, const uint8_t *letters, uint8_t *out) {
    for (int i = 0; i + 2 < n; i += 3) {
        uint32_t word = data[i] << 16 | data[i + 1] << 8 | data[i + 2];
        *out++ = letters[word >> 18];
        *out++ = letters[word >> 12 & 63];
        *out++ = letters[word >> 6 & 63];
        *out++ = letters[word & 63];
    }
}

void heap_sort(int n, const double *source, double *a) {
    for (int i = 0; i < n; i++) a[i] = source[i];
    for (int start = n / 2, end = n; end > 1;) {
        if (start > 0) {
            start--;
        } else {
            double top = a[0];
            a[0] = a[--end];
            a[end] = top;
        }
        for (int root = start, child; (child = 2 * root + 1) < end; root = child) {
            if (child + 1 < end && a[child] < a[child + 1]) child++;
            if (a[root] >= a[child]) break;
            double t = a[root];
            a[root] = a[child];
            a[child] = t;
        }
    }
}

void radix_pass(int n, int shift, const uint32_t *keys, uint32_t *sorted) {
    int counts[257] = {0};
    for (int i = 0; i < n; i++) counts[(keys[i] >> shift & 255) + 1]++;
    for (int d = 0; d < 256; d++) counts[d + 1] += counts[d];
    for (int i = 0; i < n; i++) sorted[counts[keys[i] >> shift & 255]++] = keys[i];
}

void greatest_divisors(int n, const int *x, const int *y, int *out) {
    for (int i = 0; i < n; i++) {
        int a = x[i], b = y[i];
        while (b) {
            int rest = a % b;
            a = b;
            b = rest;
        }
        out[i] = a;
    }
}

void digit_sums(int n, const int *x, int *out) {
    for (int i = 0; i < n; i++) {
        int sum = 0;
        for (int v = x[i]; v; v /= 10) sum += v % 10;
        out[i] = sum;
    }
}

void quantise(int n, int step, const int *x, int *out) {
    for (int i = 0; i < n; i++) out[i] = x[i] / step * step + x[i] % 3;
}

void pattern_matches(int n, int m, const uint8_t *text, const uint8_t *pattern, int *result) {
    int count = 0;
    for (int i = 0; i + m <= n; i++) {
        int j = 0;
        while (j < m && text[i + j] == pattern[j]) j++;
        count += j == m;
    }
    *result = count;
}

void common_subsequence(int n, int m, const uint8_t *a, const uint8_t *b, int table[][m + 1]) {
    for (int i = 1; i <= n; i++)
        for (int j = 1; j <= m; j++)
            if (a[i - 1] == b[j - 1])
                table[i][j] = table[i - 1][j - 1] + 1;
            else
                table[i][j] = table[i - 1][j] > table[i][j - 1] ? table[i - 1][j] : table[i][j - 1];
}

void xorshift(int n, double *out) {
    uint64_t state = 88172645463325252ull;
    for (int i = 0; i < n; i++) {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        out[i] = (state >> 11) * (1.0 / 9007199254740992.0);
    }
}

void word_counts(int n, const char *text, int *counts) {
    int words = 0, lines = 0, digits = 0, inside = 0;
    for (int i = 0; i < n; i++) {
        switch (text[i]) {
        case '\n': lines++; /* and a space */
        case ' ':
        case '\t': inside = 0; break;
        case '0': case '1': case '2': case '3': case '4':
        case '5': case '6': case '7': case '8': case '9': digits++; /* and a letter */
        default: words += !inside; inside = 1;
        }
    }
    counts[0] = words, counts[1] = lines, counts[2] = digits;
}

void blend(int n, int alpha, const uint8_t *a, const uint8_t *b, uint8_t *out) {
    for (int i = 0; i < n; i++) out[i] = (a[i] * alpha + b[i] * (255 - alpha) + 127) / 255;
}

void first_above(int n, float limit, const float *x, int *result) {
    int i;
    for (i = 0; i < n; i++)
        if (fabsf(x[i]) > limit) break;
    *result = i;
}

void shortest_paths(int n, const int weights[n][n], int *distances) {
    char done[n];
    for (int i = 0; i < n; i++) distances[i] = i ? 1 << 29 : 0, done[i] = 0;
    for (int round = 0; round < n; round++) {
        int u = -1;
        for (int v = 0; v < n; v++)
            if (!done[v] && (u < 0 || distances[v] < distances[u])) u = v;
        done[u] = 1;
        for (int v = 0; v < n; v++)
            if (distances[u] + weights[u][v] < distances[v])
                distances[v] = distances[u] + weights[u][v];
    }
}
