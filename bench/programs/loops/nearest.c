#include <math.h>
#include <stdint.h>
typedef int64_t I;
void run(I n, I d, I k, const float point[restrict n][d], const float centre[restrict k][d], int32_t *restrict label) {
  for (I i = 0; i < n; i++) {
    float best = INFINITY;
    int32_t winner = 0;
    for (I c = 0; c < k; c++) {
      float sum = 0;
      for (I f = 0; f < d; f++)
        sum += (point[i][f] - centre[c][f]) * (point[i][f] - centre[c][f]);
      if (sum < best) {
        best = sum;
        winner = c;
      }
    }
    label[i] = winner;
  }
}
