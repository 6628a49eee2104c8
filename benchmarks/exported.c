/* Functions that the export suite loads, written as their users would. */
#include <math.h>

void covariance(int n, int m, const double x[n][m], double mean[m], double c[m][m])
{
    for (int j = 0; j < m; j++) {
        mean[j] = 0;
        for (int i = 0; i < n; i++)
            mean[j] += x[i][j];
        mean[j] /= n;
    }
    for (int j = 0; j < m; j++)
        for (int k = 0; k < m; k++) {
            double sum = 0;
            for (int i = 0; i < n; i++)
                sum += (x[i][j] - mean[j]) * (x[i][k] - mean[k]);
            c[j][k] = sum / (n - 1);
        }
}

void edges(int height, int width, const float *image, float *out)
{
    for (int y = 1; y < height - 1; y++)
        for (int x = 1; x < width - 1; x++) {
            float across = image[y * width + x + 1] - image[y * width + x - 1];
            float down = image[(y + 1) * width + x] - image[(y - 1) * width + x];
            out[y * width + x] = sqrtf(across * across + down * down);
        }
}
