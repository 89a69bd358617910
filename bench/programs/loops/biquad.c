#include <stdint.h>
typedef int64_t I;
void run(I channels, I n, const float *restrict k, const float x[restrict channels][n],
         float y[restrict channels][n]) {
  for (I c = 0; c < channels; c++) {
    float z1 = 0, z2 = 0;
    for (I i = 0; i < n; i++) {
      float v = x[c][i], o = k[0] * v + z1;
      z1 = k[1] * v + z2 - k[3] * o;
      z2 = k[2] * v - k[4] * o;
      y[c][i] = o;
    }
  }
}
