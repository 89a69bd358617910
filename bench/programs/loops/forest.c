#include <stdint.h>
typedef int64_t I;
void run(I trees, I nodes, I n, I d, const int32_t feature[restrict trees][nodes],
         const float threshold[restrict trees][nodes], const float x[restrict n][d], float *restrict y) {
  for (I i = 0; i < n; i++) {
    float sum = 0;
    for (I t = 0; t < trees; t++) {
      I node = 0;
      while (node < 127)
        node = 2 * node + (x[i][feature[t][node]] < threshold[t][node] ? 1 : 2);
      sum += threshold[t][node];
    }
    y[i] = sum;
  }
}
