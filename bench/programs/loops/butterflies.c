#include <stdint.h>
typedef int64_t I;
void run(I n, I passes, const float *restrict wr, const float *restrict wi, float *restrict re, float *restrict im) {
  for (I s = 0; s < passes; s++) {
    I half = (I)1 << s;
    for (I g = 0; g < n >> s >> 1; g++)
      for (I j = 0; j < half; j++) {
        I a = 2 * g * half + j, b = a + half;
        float c = wr[half + j], d = wi[half + j];
        float tr = re[b] * c - im[b] * d, ti = re[b] * d + im[b] * c, ur = re[a], ui = im[a];
        re[b] = ur - tr;
        im[b] = ui - ti;
        re[a] = ur + tr;
        im[a] = ui + ti;
      }
  }
}
