#include <stdint.h>
typedef int64_t I;
void run(I n, const uint8_t top[restrict n][4], uint8_t bottom[restrict n][3]) {
  for (I i = 0; i < n; i++) {
    int alpha = top[i][3];
    for (I c = 0; c < 3; c++)
      bottom[i][c] = (top[i][c] * alpha + bottom[i][c] * (255 - alpha) + 127) / 255;
  }
}
