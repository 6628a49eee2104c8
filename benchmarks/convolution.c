/* A convolution as a textbook gives it: NHWC images, OHWI filters, zeros beyond the border. */
void convolve(int n, int height, int width, int channels, int out_height, int out_width,
              int filters, int rows, int columns, int stride, int pad,
              const float x[n][height][width][channels],
              const float w[filters][rows][columns][channels],
              float y[n][out_height][out_width][filters])
{
    for (int b = 0; b < n; b++)
        for (int i = 0; i < out_height; i++)
            for (int j = 0; j < out_width; j++)
                for (int f = 0; f < filters; f++) {
                    y[b][i][j][f] = 0;
                    for (int r = 0; r < rows; r++)
                        for (int s = 0; s < columns; s++) {
                            int row = i * stride + r - pad;
                            int column = j * stride + s - pad;
                            if (row >= 0 && row < height && column >= 0 && column < width)
                                for (int c = 0; c < channels; c++)
                                    y[b][i][j][f] += x[b][row][column][c] * w[f][r][s][c];
                        }
                }
}
