#include <stdint.h>
typedef int64_t I;
void run(I h, I w, I sweeps, double u[restrict h][w]) {
  for (I t = 0; t < sweeps; t++)
    for (I i = 1; i < h - 1; i++)
      for (I j = 1; j < w - 1; j++)
        u[i][j] = (u[i - 1][j] + u[i][j - 1] + u[i][j + 1] + u[i + 1][j]) * 0.25;
}
