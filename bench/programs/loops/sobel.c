#include <stdint.h>
#include <stdlib.h>
typedef int64_t I;
void run(I h, I w, const uint8_t x[restrict h][w], uint8_t y[restrict h - 2][w - 2]) {
  static const int gx[3][3] = {{-1, 0, 1}, {-2, 0, 2}, {-1, 0, 1}};
  for (I r = 0; r < h - 2; r++)
    for (I c = 0; c < w - 2; c++) {
      int across = 0, down = 0;
      for (I i = 0; i < 3; i++)
        for (I j = 0; j < 3; j++) {
          across += x[r + i][c + j] * gx[i][j];
          down += x[r + i][c + j] * gx[j][i];
        }
      int sum = abs(across) + abs(down);
      y[r][c] = sum < 255 ? sum : 255;
    }
}
