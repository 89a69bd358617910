#include <stdint.h>
#include <string.h>
typedef int64_t I;
void run(I h, I w, const uint8_t x[restrict h][w], uint32_t s[restrict h + 1][w + 1]) {
  memset(s, 0, 4 * (w + 1));
  for (I r = 0; r < h; r++) {
    uint32_t row = s[r + 1][0] = 0;
    for (I c = 0; c < w; c++) {
      row += x[r][c];
      s[r + 1][c + 1] = s[r][c + 1] + row;
    }
  }
}
