#include <stdint.h>
#include <stdlib.h>
typedef int64_t I;
void run(I h, I w, const uint8_t block[restrict 16][16], const uint8_t window[restrict h][w],
         int32_t cost[restrict h - 15][w - 15]) {
  for (I y = 0; y < h - 15; y++)
    for (I x = 0; x < w - 15; x++) {
      int sum = 0;
      for (I i = 0; i < 16; i++)
        for (I j = 0; j < 16; j++)
          sum += abs(block[i][j] - window[y + i][x + j]);
      cost[y][x] = sum;
    }
}
